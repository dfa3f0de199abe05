"""What executors share: the claimed events that are in their hands, and what became of them."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from time import monotonic
from typing import NamedTuple

from ....registry import Handler
from ....store import Database
from ....store.leases import Claim

logger = logging.getLogger(__name__)


class Work(NamedTuple):
    claim: Claim
    handler: Handler
    #: On the monotonic clock. If the process is frozen until after this, the lease may be someone else's.
    start_by: float


class Executor(ABC):
    """The worker's loop and the executor's own threads share its containers, whose single operations are atomic."""

    def __init__(self, db: Database, size: int, run_times: dict[str, float], on_room: Callable[[], None]) -> None:
        self.db, self.size = db, size
        self._run_times, self._on_room = run_times, on_room
        #: Waiting or running, by id and token: the leases to renew.
        self.held: dict[tuple[int, int], Claim] = {}
        self.succeeded: deque[Claim] = deque()
        self.unstarted: deque[Claim] = deque()
        self.filled_at = 0.0

    @property
    def idle(self) -> int:
        return max(self.size - len(self.held), 0)

    @property
    def backlog(self) -> bool:
        return len(self.held) > self.size

    def submit(self, batch: Sequence[Work]) -> None:
        self.filled_at = monotonic()
        for work in batch:
            self.held[work.claim.id, work.claim.token] = work.claim
        self._start(batch)

    def give_up_waiting(self) -> None:
        """Move the events that have not started to `unstarted`."""
        for work in self._withdraw():
            self._let_go(work, self.unstarted)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _start(self, batch: Sequence[Work]) -> None: ...

    @abstractmethod
    def _withdraw(self) -> Iterable[Work]: ...

    def _ran(self, work: Work, started: float, *, unacknowledged: bool) -> None:
        seconds, pattern = monotonic() - started, work.handler.pattern
        self._run_times[pattern] = 0.9 * self._run_times.get(pattern, seconds) + 0.1 * seconds
        self._let_go(work, self.succeeded if unacknowledged else None)

    def _broke(self, work: Work) -> None:
        logger.exception("The outcome of event %d could not be stored. It will be rescued.", work.claim.id)
        self._let_go(work, None)

    def _let_go(self, work: Work, into: deque[Claim] | None) -> None:
        # In this order, so that a stopping worker never finds the event in neither place.
        if into is not None:
            into.append(work.claim)
        del self.held[work.claim.id, work.claim.token]
        if len(self.held) < self.size:
            self._on_room()
