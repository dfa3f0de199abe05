"""Keeping the end of a command's output. It goes through a pipe, so that the command's subprocesses can write too."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from .._core import validate

TAIL_CHARACTERS = 4000
_TAIL_BYTES = 4 * TAIL_CHARACTERS
#: How long to wait for the pipe's end. A process that the command has left running may hold it open for good.
_LINGER_SECONDS = 1.0


class Capture:
    def __init__(self) -> None:
        self._tail = b""

    @property
    def text(self) -> str:
        return validate.made_storable(self._tail.decode(errors="replace")[-TAIL_CHARACTERS:])

    @contextmanager
    def stream(self, *, whole_process: bool) -> Iterator[io.TextIOWrapper]:
        """With `whole_process`, the standard streams lead here too, and all is passed on to standard output."""
        reading, writing = os.pipe()
        onward = os.dup(1) if whole_process else None
        reader = threading.Thread(target=self._read, args=(reading, onward), name="command-output", daemon=True)
        reader.start()
        with ExitStack() as stack:
            stack.callback(reader.join, _LINGER_SECONDS)
            stream = stack.enter_context(_Stream(os.fdopen(writing, "wb"), "utf-8"))
            if whole_process:
                stack.enter_context(_redirected(1, writing))
                stack.enter_context(_redirected(2, writing))
            yield stream

    def _read(self, reading: int, onward: int | None) -> None:
        while chunk := os.read(reading, 65536):
            self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
            # If the scheduler's own output is broken, the pipe must still be emptied, or the command would block.
            with suppress(OSError):
                while chunk and onward is not None:
                    chunk = chunk[os.write(onward, chunk) :]
        os.close(reading)
        if onward is not None:
            os.close(onward)


class _Stream(io.TextIOWrapper):
    """Unbuffered, to keep its order with a subprocess's output. Once closed it ignores a log handler left on it."""

    def write(self, text: str, /) -> int:
        if not self.closed:
            super().write(validate.made_storable(text))
            self.flush()
        return len(text)

    def flush(self) -> None:
        if not self.closed:
            super().flush()


@contextmanager
def _redirected(descriptor: int, target: int) -> Iterator[None]:
    original = os.dup(descriptor)
    _flush_standard_streams()
    os.dup2(target, descriptor)
    try:
        yield
    finally:
        _flush_standard_streams()
        os.dup2(original, descriptor)
        os.close(original)


def _flush_standard_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):  # the command may have closed it
            stream.flush()
