"""Sockets for webhooks: one deadline for a whole request, and connections to checked addresses only."""

import socket
import ssl
import threading
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from contextvars import ContextVar
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from time import monotonic
from typing import Any

import httpcore

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_IPV6 = ip_network("2000::/3")
# Tunnels to an IPv4 address, and ranges that some versions of Python call global.
_SPECIAL = [ip_network(network) for network in ("192.0.0.0/24", "2001::/23", "2002::/16")]
_WRITE_BYTES = 16 * 1024

_deadline: ContextVar[float] = ContextVar("durable_sched_webhook_deadline", default=0.0)


class NotPublic(Exception):
    """The host has an address that is not on the public internet."""


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Limit all of the block's network calls together. A limit on each would let a receiver drip bytes for ever."""
    token = _deadline.set(monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def in_request() -> bool:
    return bool(_deadline.get())


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            address = IPv4Address(address.packed[-4:])
        elif address not in _GLOBAL_IPV6:
            return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _SPECIAL)


class Network(httpcore.NetworkBackend):
    def __init__(self, *, public_only: bool) -> None:
        self._public_only = public_only

    def connect_tcp(self, host: str, port: int, *args: Any, **kwargs: Any) -> httpcore.NetworkStream:
        addresses = _resolve(host, port)
        if self._public_only and not all(map(is_public, addresses)):
            raise NotPublic
        # Connect by address. A second look-up of the name could give another one than we checked (DNS rebinding).
        while True:
            share = _left() / min(len(addresses), 2)  # An address that is silent leaves time for the next.
            try:
                return _Stream(httpcore.SyncBackend().connect_tcp(addresses.pop(0), port, share))
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                if not addresses:
                    raise


class _Stream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _left())

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):
            self._stream.write(buffer[start : start + _WRITE_BYTES], _left())

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.NetworkStream:
        try:
            return _Stream(self._stream.start_tls(ssl_context, server_hostname, _left()))
        except httpcore.TimeoutException:
            self.close()
            raise

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


def _left() -> float:
    if (seconds := _deadline.get() - monotonic()) <= 0:
        raise httpcore.TimeoutException
    return seconds


def _resolve(host: str, port: int) -> list[str]:
    # On a thread of its own, because the system's resolver takes no timeout.
    found: futures.Future[list[str]] = futures.Future()

    def look_up() -> None:
        try:
            entries = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            found.set_result(list(dict.fromkeys(str(entry[4][0]) for entry in entries)))
        except (OSError, ValueError) as error:
            found.set_exception(httpcore.ConnectError(str(error)))

    threading.Thread(target=look_up, name="webhook resolver", daemon=True).start()
    try:
        return found.result(_left())
    except futures.TimeoutError:
        raise httpcore.ConnectTimeout from None
