"""How many events one claim may take from each lane."""

from ....registry import Handler
from ....store.base import BATCH
from .lane import Lane

# A batch is about this many seconds of work for each thread.
BATCH_SECONDS = 0.05
# Events under a rate must start within moments of their claim, so their batch is smaller.
_RATED_SECONDS, _RATED_EVENTS = 0.008, 200
# However many lanes share a batch, each gets this long, or visiting it would cost more than running its events.
_LEAST_TURN = 0.005
# What an event that is claimed by itself is charged at least, since its claim takes the worker's time too.
LEAST_CHARGE = 0.001
# What a long event is charged at its start. It pays the rest as it runs.
_MOST_IN_ADVANCE = 1.0


class Plan:
    """Room for `idle` events that start at once, or for a batch of quick ones for `width` threads."""

    def __init__(self, run_times: dict[str, float], *, idle: int, width: int, most: int) -> None:
        self._run_times, self._idle, self._width = run_times, idle, width
        self._seconds, self._events = width * BATCH_SECONDS, min(most, BATCH)
        self._rated = _RATED_EVENTS if idle else 0
        self.quotas: dict[Lane, int] = {}
        #: What each event of a lane is charged in advance.
        self.charges: dict[Lane, float] = {}

    def room_for(self, lane: Lane, among: int = 1) -> int:
        """How many more of a lane's events fit, if it is to share the batch `among` so many."""
        if not self.is_quick(lane):
            return max(min(-(-self._idle // among), self._events), 0)
        seconds = max(self._width * BATCH_SECONDS / among, _LEAST_TURN)
        charge = self._charge(lane)
        most = min(max(int(seconds / charge), 1), int(self._seconds / charge), max(BATCH // among, 1))
        if lane.limits:
            most = min(most, self._rated, int(self._width * _RATED_SECONDS / charge))
        return min(max(most, -(-self._idle // among), 0), self._events)

    def take(self, lane: Lane, events: int) -> None:
        charge = self.charges[lane] = self._charge(lane)
        self.quotas[lane] = self.quotas.get(lane, 0) + events
        self._spend(lane, events, charge)

    def give_back(self, lane: Lane, events: int) -> None:
        """The lane had fewer events than its quota."""
        self._spend(lane, -events, self.charges[lane])

    def is_quick(self, lane: Lane) -> bool:
        assert lane.handler
        return may_claim_ahead(lane, lane.handler) and self._run_time(lane) < BATCH_SECONDS / 2

    def _spend(self, lane: Lane, events: int, charge: float) -> None:
        lane.charge(events * charge)
        self._idle, self._events = self._idle - events, self._events - events
        self._seconds -= events * min(charge, BATCH_SECONDS)
        self._rated -= events if lane.limits else 0

    def _run_time(self, lane: Lane) -> float:
        assert lane.handler
        return self._run_times.get(lane.handler.pattern, BATCH_SECONDS) if lane.run_time is None else lane.run_time

    def _charge(self, lane: Lane) -> float:
        return min(max(self._run_time(lane), 1e-6 if self.is_quick(lane) else LEAST_CHARGE), _MOST_IN_ADVANCE)


def may_claim_ahead(lane: Lane, handler: Handler) -> bool:
    """Not an event that a crash would be blamed on, nor one that would take a place under a `Concurrency`."""
    return not (lane.key.alone or handler.max_attempts == 1 or any(limit.per is None for limit in lane.limits))
