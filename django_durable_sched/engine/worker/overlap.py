"""A second connection, on which a worker in a backlog stores outcomes while it claims on its first."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from ...store import Database
from ..processes.heartbeat import beat_seconds
from ..processes.loop import Loop

_CLOSE_AFTER = 1.0


class Overlap(Loop):
    PREPARES = True

    def __init__(self, db: Database, on_return: Callable[[], None]) -> None:
        super().__init__(db, "The worker's second connection")
        self._call: Callable[[], None] | None = None
        self._on_return, self.returned = on_return, threading.Event()
        self._used_at = self._usable_at = 0.0

    @property
    def usable(self) -> bool:
        return self.db.server is not None and monotonic() >= self._usable_at

    @contextmanager
    def calling(self, function: Callable[[], None]) -> Iterator[None]:
        """Call a function during the block. If it fails, that is logged, and its work is left to the caller."""
        self.returned.clear()
        self._call = function
        if self.ident is None:
            self.start()
        self.wake()
        try:
            yield
        finally:
            self.returned.wait()

    def step(self) -> float:
        if call := self._call:
            self._call, self._usable_at = None, monotonic() + beat_seconds()
            try:
                self.reuse_plans(True)
                call()
                self._usable_at = 0
            finally:
                self._used_at = monotonic()
                self.returned.set()
                self._on_return()
        elif monotonic() >= self._used_at + _CLOSE_AFTER:
            self.db.connection.close()
            return 3600
        return _CLOSE_AFTER
