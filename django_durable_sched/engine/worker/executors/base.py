"""What executors share: how many events are in their hands, and what became of them."""

import logging
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic

from ....store import Database
from ..claiming.lane import Work
from ..claiming.order import Order
from ..outcomes import NOTHING, UNSTARTED, Outcome

logger = logging.getLogger(__name__)


class Executor(ABC):
    """The worker's loop and the executor's own threads share its deques, whose single operations are atomic."""

    def __init__(self, db: Database, size: int, wake: Callable[[], None]) -> None:
        self.db, self.size = db, size
        self._wake = wake
        #: Whose turn it is among the lanes that run here.
        self.order = Order()
        # Counters: an entry for each event that waits or runs, and for each place that waits for a connection.
        self._load: deque[None] = deque()
        self.refused: deque[None] = deque()
        #: Each with the seconds that it took, if it ran.
        self.ended: deque[tuple[Work, Outcome, float | None]] = deque()
        self.filled_at = 0.0
        self._emptied = threading.Event()

    @property
    def load(self) -> int:
        return len(self._load)

    @property
    def idle(self) -> int:
        # An event keeps its place until its outcome is on its way, or more would be `running` than there are places.
        return max(self.size - len(self.refused) - len(self._load) - len(self.ended), 0)

    @property
    def backlog(self) -> bool:
        return len(self._load) > max(self.size - len(self.refused), 0)

    def submit(self, batch: Sequence[Work]) -> None:
        self.filled_at = monotonic()
        self._emptied.clear()
        self._load.extend([None] * len(batch))
        self._start(batch)

    def wait_until_empty(self, seconds: float) -> None:
        self._emptied.wait(seconds)

    def give_up_waiting(self) -> None:
        """End the events that have not started, as unstarted."""
        for work in self._withdraw():
            self._end(work, UNSTARTED)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _start(self, batch: Sequence[Work]) -> None: ...

    @abstractmethod
    def _withdraw(self) -> Iterable[Work]: ...

    @contextmanager
    def _out_of_service(self, work: Work, outcome: Outcome) -> Iterator[None]:
        """Hand back an event that found no connection, and keep its place empty for the block."""
        self.refused.append(None)
        self._end(work, outcome)
        self._wake()
        try:
            yield
        finally:
            self.refused.pop()
            self._wake()

    def _broke(self, work: Work) -> None:
        logger.exception("The outcome of event %d could not be stored. It will be rescued.", work.claim.id)
        self._end(work, NOTHING)

    def _end(self, work: Work, outcome: Outcome, seconds: float | None = None) -> None:
        self.ended.append((work, outcome, seconds))
        self._load.pop()
        if not self._load:
            self._emptied.set()
        # A crash before the outcome is stored would leave an at-most-once event dead.
        if len(self._load) + len(self.refused) < self.size or work.handler.max_attempts == 1:
            self._wake()
