"""One call of a handler, from its claim until its outcome is stored."""

from collections import Counter
from collections.abc import Callable, Sequence

from ....outbox.control import Progress
from ....store.queue.claim import Claim
from ...processes.backoff import Persistent
from ...processes.shutdown import Shutdown
from .order import Lane


class Work(Persistent):
    """It takes one place in an executor. Its times are on the monotonic clock."""

    #: The worker sets these two before it starts.
    on_progress: Callable[["Work", Progress], None]
    shutdown: Shutdown
    #: Set while an async handler runs, to cancel it from another thread.
    interrupt: Callable[[], object] | None = None
    started_at: float | None = None

    def __init__(self, claim: Claim, lane: Lane, charged: float, claimed_at: float, start_by: float) -> None:
        self.claim, self.lane, self.handler = claim, lane, lane.handler
        self.claims: Sequence[Claim] = (claim,)
        #: The lanes that share its cost, each with its fraction.
        self.parts: Sequence[tuple[Lane, float]] = ((lane, 1),)
        #: The seconds that they have paid for it so far.
        self.charged = charged
        # After `start_by`, its lease, its turn under a rate or its own life may be over.
        self.claimed_at, self.start_by = claimed_at, start_by

    def charge(self, seconds: float) -> None:
        self.charged += seconds
        for lane, part in self.parts:
            lane.order.charge(lane, seconds * part)

    def is_stopping(self, within: float = 0) -> bool:
        return self.shutdown.has_begun(within)

    def report(self, progress: Progress) -> None:
        self.on_progress(self, progress)


class Batch(Work):
    """The call of a handler that takes a list."""

    def __init__(self, members: Sequence[Work]) -> None:
        first, charged = members[0], sum(each.charged for each in members)
        super().__init__(first.claim, first.lane, charged, first.claimed_at, min(each.start_by for each in members))
        self.claims = [each.claim for each in members]
        self.parts = [(lane, n / len(members)) for lane, n in Counter(each.lane for each in members).items()]

    def report(self, progress: Progress) -> None:
        """It does not say whose progress this is. Each event's own is stored with the outcome."""
