"""A worker's thread for the sweep of notifications, which calls the site's code and so may take any time."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.db import connections

from ...notifications._sweep import SWEEP_EVERY, sweep
from ...store import Database
from ..processes.loop import Loop
from ..processes.sessions import Sessions
from .loop import Deliverer

#: How long the backlog waits for the first sweep, which drops what should not be offered.
HEAD_START = 10.0


class Sweeper(Loop):
    def __init__(self, db: Database, deliverer: Deliverer) -> None:
        super().__init__(db, "The sweep")
        self._deliverer, self._starting = deliverer, True
        deliverer.hold_backlog(HEAD_START)

    @contextmanager
    def _protected(self) -> Iterator[None]:
        with closing(Sessions()) as self._sessions:
            yield

    def step(self) -> float:
        for _ in sweep(self.db, self._sessions.guard, starting=self._starting):
            if self.stopping:
                break
        self._starting = False
        self._deliverer.hold_backlog(0)
        connections.close_all()
        return SWEEP_EVERY.total_seconds()
