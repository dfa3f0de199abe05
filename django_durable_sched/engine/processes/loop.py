"""A thread that repeats one step until it is stopped, whatever the step raises."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from math import inf
from time import monotonic

from django.db import Error, connections

from ..._core import conf
from ...store import Database
from ...store.dialects.planning import Planning
from . import background
from .backoff import Backoff
from .connections import one_line
from .heartbeat import beat_seconds
from .watchdog import Watch

logger = logging.getLogger(__name__)


class Loop(threading.Thread, ABC):
    #: The seconds after which a statement is given up, even if the server is working on it.
    STATEMENT_LIMIT = 20.0
    #: Whether it calls `reuse_plans`.
    PREPARES = False

    def __init__(self, db: Database, name: str) -> None:
        # A daemon, so that one that is stuck on a vanished database cannot keep the process from ending.
        super().__init__(name=name, daemon=True)
        self.db = db
        self.stopping = False
        self._alarm = threading.Event()
        self._step_by = inf
        self._planning: Planning | None = None

    @abstractmethod
    def step(self) -> float:
        """Do what is due, and return the seconds to sleep."""

    def close(self) -> None:
        """Clear up. It is tried once."""

    def reuse_plans(self, wanted: bool) -> None:
        if self._planning:
            self._planning.reuse_plans(wanted)

    def wake(self) -> None:
        self._alarm.set()

    def stop(self) -> None:
        self.stopping = True
        self.wake()

    def finished(self) -> bool:
        return self.stopping

    def stalled(self) -> bool:
        """Whether a step has taken longer than any should, or the thread has died."""
        return monotonic() > self._step_by or (self.ident is not None and not self.is_alive() and not self.stopping)

    def run(self) -> None:
        if self.db.server:
            self.db.server.avoid_pool()
            self._planning = Planning(self.db.server, self.db.connection) if self.PREPARES else None
        with self._protected():
            self._repeat()
            try:
                self.close()
            except Error as error:
                logger.warning("%s stopped without the database: %s", self.name, one_line(error))
        connections.close_all()

    @contextmanager
    def _protected(self) -> Iterator[None]:
        """Nothing of the site's runs on this thread, and no statement waits for ever."""
        patience = max(beat_seconds(), 0.5)
        with background.diverted(), closing(Watch(self.db, patience=patience, limit=self.STATEMENT_LIMIT)):
            yield

    def _repeat(self) -> None:
        backoff = Backoff(self.db, self.name)
        while not self.finished():
            # Cleared before the step, so that a wake-up during the step is not lost.
            self._alarm.clear()
            self._step_by = monotonic() + self.STATEMENT_LIMIT + conf.get().worker_lease.total_seconds()
            delay = backoff.run(self.step)
            self._step_by = inf
            if delay > 0 and not self.finished():
                self._alarm.wait(delay)
