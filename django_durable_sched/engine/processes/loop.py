"""A thread that repeats one step until it is stopped, whatever the step raises."""

import logging
import threading
from abc import ABC, abstractmethod

from django.db import Error, connections

from ...store import Database
from .backoff import Backoff, one_line

logger = logging.getLogger(__name__)


class Loop(threading.Thread, ABC):
    def __init__(self, db: Database, name: str) -> None:
        # A daemon, so that one that is stuck on a vanished database cannot keep the process from ending.
        super().__init__(name=name, daemon=True)
        self.db = db
        self.stopping = False
        self._alarm = threading.Event()

    @abstractmethod
    def step(self) -> float:
        """Do what is due, and return the seconds to sleep."""

    def close(self) -> None:
        """Clear up. It is tried once."""

    def wake(self) -> None:
        self._alarm.set()

    def stop(self) -> None:
        self.stopping = True
        self.wake()

    def finished(self) -> bool:
        return self.stopping

    def run(self) -> None:
        backoff = Backoff(self.db, self.name)
        while not self.finished():
            # Cleared before the step, so that a wake-up during the step is not lost.
            self._alarm.clear()
            delay = backoff.run(self.step)
            if delay > 0 and not self.finished():
                self._alarm.wait(delay)
        try:
            self.close()
        except Error as error:
            logger.warning("%s stopped without the database: %s", self.name, one_line(error))
        finally:
            connections.close_all()
