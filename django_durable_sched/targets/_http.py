"""The webhooks' client.

It drives httpcore, the transport under httpx. httpx's own client logs every URL in full, and has no way to choose the
address that it connects to, or to limit the time of a whole request.
"""

import base64
import logging
import ssl
import weakref
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpcore
import httpx
from django.utils.functional import cached_property

from ..exceptions import InvalidInput
from . import _network

# An answer's body is read only so that its connection can be used again.
MAX_BODY = 64 * 1024
_BROKEN = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError)

# At DEBUG httpcore logs the answer's headers, and a redirect's Location may repeat a secret in the URL.
logging.getLogger("httpcore.http11").addFilter(lambda record: not _network.in_request())


class Answer(NamedTuple):
    status: int
    retry_after: str


class NoAnswer(NamedTuple):
    """Returned, not raised, so that no library's exception, which may quote the request, is chained to ours."""

    reason: str
    final: bool = False


def parse(url: object) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        parsed = httpx.URL(url.strip() if isinstance(url, str) else "")
        if parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 2**16:
            return parsed
    raise InvalidInput(
        "url is not an http or https URL, such as https://example.com/hook. It is not shown, as it may hold a secret.",
        field="url",
    )


def proxy_for(url: str) -> httpx.URL | None:
    """The proxy that the environment names for a URL."""
    target, proxies = parse(url), getproxies()
    proxy = proxies.get(target.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(target.netloc.decode()):
        return None
    try:
        return parse(proxy if "://" in proxy else f"http://{proxy}")
    except InvalidInput:
        raise InvalidInput(
            f"The environment's proxy is not an HTTP proxy. Change it, or list {target.host} in NO_PROXY.", "url"
        ) from None


class Client:
    """A pool of connections that the threads of a worker share."""

    def __init__(self, seconds: float, *, public_only: bool, proxy: httpx.URL | None) -> None:
        self._seconds, self._public_only, self._proxy = seconds, public_only, proxy

    def post(self, url: httpx.URL, headers: dict[str, str], body: bytes) -> Answer | NoAnswer:
        sent = [("Host", url.netloc.decode()), *headers.items(), *_credentials("Authorization", url)]
        try:
            with (
                _network.deadline(self._seconds),
                self._pool.stream("POST", _core(url), headers=sent, content=body) as got,
            ):
                _drain(got)
                retry_after = next((value for name, value in got.headers if name.lower() == b"retry-after"), b"")
                return Answer(got.status, retry_after.decode("latin-1"))
        except _network.NotPublic:
            return NoAnswer("is not at a public address. To send there, give the target allow_private=True", final=True)
        except httpcore.TimeoutException:
            return NoAnswer(f"did not answer within {self._seconds:g} s")
        except httpcore.ConnectError as error:
            return NoAnswer(f"could not be reached: {error}")
        except _BROKEN as error:
            return NoAnswer(f"gave no valid answer ({type(error).__name__})")

    @cached_property
    def _pool(self) -> httpcore.ConnectionPool:
        # On first use, because every process of the site registers the target, and loading certificates is slow.
        # Two threads may both get here. The spare pool is closed with the other.
        options: dict[str, Any] = {
            "ssl_context": _certificates(),
            "network_backend": _network.Network(public_only=self._public_only),
            "max_connections": None,  # The worker's threads are the limit.
            "max_keepalive_connections": 32,
            "keepalive_expiry": 4,  # Many servers close after 5 s, and a request that crosses that costs an attempt.
        }
        pool: httpcore.ConnectionPool
        if self._proxy:
            credentials = _credentials("Proxy-Authorization", self._proxy)
            pool = httpcore.HTTPProxy(_core(self._proxy), proxy_headers=credentials, **options)
        else:
            pool = httpcore.ConnectionPool(**options)
        weakref.finalize(self, pool.close)
        return pool


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _core(url: httpx.URL) -> httpcore.URL:
    return httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)


def _credentials(header: str, url: httpx.URL) -> list[tuple[str, str]]:
    if not url.userinfo:
        return []
    return [(header, "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode())]


def _drain(response: httpcore.Response) -> None:
    # The status has been given, and a body that breaks off does not take it back.
    with suppress(httpcore.TimeoutException, *_BROKEN):
        size = 0
        for chunk in response.iter_stream():
            if (size := size + len(chunk)) > MAX_BODY:
                return
