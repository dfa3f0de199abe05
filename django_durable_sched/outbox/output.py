"""Keeping the end of what one attempt prints and logs. All of it still goes where it went."""

import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from .._core import validate

MAX_BYTES = 16 * 1024
# A task, and a call through `sync_to_async`, has the tail of the handler that made it.
_tail: ContextVar["Tail | None"] = ContextVar("durable_sched_output", default=None)
_formatter = logging.Formatter("%(levelname)s %(name)s: %(message)s")
_installing = threading.Lock()


class Tail:
    def __init__(self, text: str = "") -> None:
        self._parts = [text]
        self._length, self._lock = len(text), threading.RLock()  # reentrant, for a signal handler that prints

    def add(self, text: str) -> None:
        with self._lock:
            self._parts.append(part := text[-MAX_BYTES:])
            self._length += len(part) + 1
            if self._length > 4 * MAX_BYTES:
                self._parts, self._length = ["".join(self._parts)[-MAX_BYTES:]], MAX_BYTES

    def text(self) -> str:
        return validate.made_storable("".join(self._parts)).encode()[-MAX_BYTES:].decode(errors="ignore")


def add(text: str) -> None:
    """Add to the output of the attempt that is running, if that is kept."""
    if tail := _tail.get():
        tail.add(text)


@contextmanager
def kept_in(tail: Tail) -> Iterator[None]:
    _install()
    token = _tail.set(tail)
    try:
        yield
    finally:
        _tail.reset(token)


class _Tee:
    """It is never taken away again: another thread may be in the middle of a `print`."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> Any:
        written = self._stream.write(text)
        add(text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _install() -> None:
    """At each attempt, since the site or a test may have replaced a stream."""
    with _installing:
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) is not None and not isinstance(stream, _Tee):
                setattr(sys, name, _Tee(stream))
        if not _patched:
            _patched.append(logging.Logger.callHandlers)
            logging.Logger.callHandlers = _call_handlers  # type: ignore[method-assign]


# A handler on the root logger would miss the loggers that do not propagate, and would silence logging's last resort.
_patched: list[Any] = []


def _call_handlers(self: logging.Logger, record: logging.LogRecord) -> None:
    if (tail := _tail.get()) is None:
        _patched[0](self, record)
        return
    token = _tail.set(None)  # a log handler may write to a standard stream, and the line is kept once
    try:
        _patched[0](self, record)
        with suppress(Exception):  # logging has reported it
            tail.add(_formatter.format(record) + "\n")
    finally:
        _tail.reset(token)
