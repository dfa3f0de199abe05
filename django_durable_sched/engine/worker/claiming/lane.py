"""What a worker remembers of a lane, and of an event that it has claimed from one."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from enum import Enum
from itertools import count

from ...._core.registry import Handler
from ....outbox.control import Control, Progress
from ....store.queue.claim import Claim
from ....store.queue.ready import START, Head

Seniority = tuple[int, datetime]
_tickets = count(1)


class State(Enum):
    #: Empty as far as we know, paused, or not this worker's to serve.
    IDLE = 0
    #: Its first event is not yet due.
    FUTURE = 1
    READY = 2
    #: Waiting for a limit.
    PARKED = 3


class Account:
    """The thread time that a tenant has had, on a scale that it shares with those that it competes with."""

    __slots__ = ("__weakref__", "lanes", "ticket", "used")

    def __init__(self) -> None:
        self.used = 0.0
        #: 0 while it has no place in the order.
        self.ticket = 0
        self.lanes: list[tuple[float, Seniority, int, Lane]] = []


class Lane:
    __slots__ = (
        "account",
        "batch",
        "cycle",
        "first_id",
        "handler",
        "key",
        "limits",
        "run_at",
        "run_time",
        "served",
        "start",
        "state",
        "ticket",
        "used",
        "waiting_since",
    )

    def __init__(self, head: Head, handler: Handler | None) -> None:
        self.key, self.run_at, self.first_id = head
        #: Claims begin here: no event was before it when the lane was last read, but for those claimed since.
        self.start = START
        #: None: this worker does not serve it.
        self.handler = handler
        self.limits = handler.limits if handler else ()
        #: How many of its events go in one call, as far as its last claim showed. 0: its handler takes no lists.
        self.batch = batch_size(handler, head.key.alone)
        self.state, self.ticket = State.IDLE, 0
        #: The recent seconds that one call of its handler takes.
        self.run_time: float | None = None
        self.used = 0.0
        self.account: Account | None = None
        #: The sweep that last saw it, and the claim that last served it.
        self.cycle = self.served = 0
        #: On the monotonic clock, since when it has had events that are due, under a limit too.
        self.waiting_since: float | None = None

    @property
    def has_a_rate(self) -> bool:
        return any(limit.per for limit in self.limits)

    @property
    def turn(self) -> Seniority:
        """Of two that have had the same time, the one that was served longest ago goes first."""
        return self.served, self.run_at

    def enter(self, state: State) -> int:
        """Return a ticket for its entry in a heap. Earlier entries are left where they are, and known by theirs."""
        self.state, self.ticket = state, next(_tickets)
        return self.ticket

    def charge(self, seconds: float) -> None:
        self.used += seconds
        if self.account:
            self.account.used += seconds


class Work(Control):
    """One call of a handler, which takes one place in an executor."""

    #: Set by the worker before it starts.
    on_progress: Callable[["Work", Progress], None]
    #: Set while an async handler runs, to cancel it from another thread.
    interrupt: Callable[[], object] | None = None

    def __init__(self, claim: Claim, handler: Handler, lane: Lane, charged: float, at: float, start_by: float) -> None:
        self.claim, self.handler, self.lane = claim, handler, lane
        #: The seconds that its lane has paid for it so far.
        self.charged = charged
        # Both are on the monotonic clock. Any later, its lease, its turn under a rate or its own life may be over.
        self.claimed_at, self.start_by = at, start_by

    @property
    def claims(self) -> Sequence[Claim]:
        return (self.claim,)

    def lanes(self) -> Sequence[Lane]:
        return (self.lane,)

    def charge(self, seconds: float) -> None:
        self.charged += seconds
        self.lane.charge(seconds)

    def report(self, progress: Progress) -> None:
        self.on_progress(self, progress)


class Batch(Work):
    """The call of a handler that takes a list. Its lanes share the cost by their number of events."""

    def __init__(self, parts: Sequence[Work]) -> None:
        first, charged = parts[0], sum(part.charged for part in parts)
        start_by = min(part.start_by for part in parts)
        super().__init__(first.claim, first.handler, first.lane, charged, first.claimed_at, start_by)
        self._claims, self._events = [part.claim for part in parts], Counter(part.lane for part in parts)

    @property
    def claims(self) -> Sequence[Claim]:
        return self._claims

    def lanes(self) -> Sequence[Lane]:
        return list(self._events)

    def charge(self, seconds: float) -> None:
        self.charged += seconds
        for lane, events in self._events.items():
            lane.charge(seconds * events / len(self._claims))

    def report(self, progress: Progress) -> None:
        """It does not say whose progress this is. Each event's own is stored with the outcome."""


def batch_size(handler: Handler | None, alone: bool, limit: int | None = None) -> int:
    """The most events that may share a call with one that has these columns. 0: its handler takes no lists."""
    return min(handler.batch, 1 if alone else limit or handler.batch) if handler else 0
