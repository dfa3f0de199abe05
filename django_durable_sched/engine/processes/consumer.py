"""The loop that events and notifications share: store outcomes, renew leases, claim more."""

from abc import abstractmethod
from datetime import datetime
from math import inf
from time import monotonic
from typing import NamedTuple

from ..._core import clock, conf
from ...exceptions import SchedError
from ...store import Database
from .heartbeat import beat_seconds
from .loop import Loop

# Polls that find all due work held by others, before a consumer with `stop_when_idle` leaves it to them.
_LAST_TRIES = 6
# A simulation that does more than this with no time passing is taken to be in an endless loop.
MOST_AT_ONE_INSTANT = 200_000


class Poll(NamedTuple):
    """The result of one poll."""

    #: It got somewhere, so the next poll may find more.
    progress: bool = False
    #: Work is due, and others hold it.
    contended: bool = False
    now: datetime | None = None
    #: When the first work that is not yet due will be.
    next_at: datetime | None = None
    #: Something is under way that may let work start, and will wake the loop.
    expecting: bool = False


class Consumer(Loop):
    """The site's code runs on other threads, so none of it can hold this loop up."""

    def __init__(self, db: Database, name: str) -> None:
        super().__init__(db, name)
        self._renew_at, self._misses = 0.0, 0
        #: Set it to have the loop end as soon as nothing is due or running.
        self.stop_when_idle = False
        #: How many pieces of work it has claimed.
        self.claimed = 0

    @abstractmethod
    def poll(self) -> Poll:
        """Claim and start what is due and has room."""

    @abstractmethod
    def store_outcomes(self) -> None: ...

    @abstractmethod
    def renew(self) -> None: ...

    @abstractmethod
    def busy(self) -> bool:
        """Whether anything that it claimed has yet to be stored."""

    @abstractmethod
    def longest_sleep(self) -> float:
        """The seconds until the work in hand needs another step."""

    def step(self) -> float:
        self.store_outcomes()
        if (now := monotonic()) >= self._renew_at:
            self.renew()
            self._renew_at = now + beat_seconds()
        delay = inf if self.stopping else self._poll_with_backoff()
        return min(delay, self.longest_sleep(), conf.get().poll_interval.total_seconds(), self._renew_at - monotonic())

    def drain(self, complaint: str) -> datetime | None:
        """With no threads of its own: run what is due on the caller's, and return when more will be."""
        self.claimed = 0
        self.store_outcomes()  # of a drain that an error ended
        while (poll := self.poll()).progress:
            self.store_outcomes()
            if self.claimed > MOST_AT_ONE_INSTANT and clock.simulated():
                raise SchedError(f"{self.claimed:,} {complaint}")
        return poll.next_at

    def finished(self) -> bool:
        return self.stopping and not self.busy()

    def _poll_with_backoff(self) -> float:
        # Asked first: work that ends during the poll may have published more, or made way for it.
        was_busy = self.busy()
        poll = self.poll()
        self._misses = self._misses + 1 if poll.contended and not poll.progress else 0
        if poll.progress:
            return 0
        if self.stop_when_idle and not (was_busy or poll.expecting) and not 0 < self._misses < _LAST_TRIES:
            self.stop()
        until_next = (poll.next_at - poll.now).total_seconds() if poll.next_at and poll.now else inf
        # Whoever holds the work may be done in a moment, but do not spin on them.
        return min(until_next, 0.002 * 2 ** min(self._misses, 16) if self._misses else inf)
