"""How many events one claim may take from each lane."""

from collections import Counter, defaultdict
from collections.abc import Hashable

from ...._core.registry import Handler
from ....store.batching import BATCH
from .batches import group_of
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
    """Room for `idle` calls that start at once, or for a batch of quick ones for `width` threads."""

    def __init__(self, run_times: dict[str, float], *, idle: int, width: int, most: int) -> None:
        self._run_times, self._idle, self._width = run_times, idle, width
        self._unclaimed = idle
        self._seconds, self._events = width * BATCH_SECONDS, min(most, BATCH)
        self._rated = _RATED_EVENTS if idle else 0
        self.quotas: dict[Lane, int] = {}
        #: What each event of a lane is charged in advance.
        self.charges: dict[Lane, float] = {}
        #: For handlers that take lists: the events that are planned for each group of lanes.
        self._listed: Counter[Hashable] = Counter()

    def room_for(self, lane: Lane, among: int = 1) -> int:
        """How many more of a lane's events fit, if it is to share the batch `among` so many."""
        if lane.batch:
            room = min(max(self._idle, 0) * lane.batch + self._gap(lane), self._events)
            return -(-room // among)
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

    def fill_calls(self) -> None:
        """Ask for more, where a list would go out part empty because it was another handler's turn."""
        groups = defaultdict(list)
        for lane in self.quotas:
            if lane.batch:
                groups[group_of(lane)].append(lane)
        for lanes in groups.values():
            each, more = divmod(min(self._gap(lanes[0]), self._events), len(lanes))
            for n, lane in enumerate(lanes):
                self.take(lane, each + (n < more))

    def restart(self) -> None:
        """Begin the next claim, whose events join no call of an earlier one."""
        self.quotas = {}
        self._listed.clear()

    def made(self, calls: int) -> None:
        """A claim's events came to so many calls: more than were planned, if some had to go in smaller lists."""
        self._unclaimed -= calls
        self._idle = min(self._idle, self._unclaimed)

    def give_back(self, lane: Lane, events: int) -> None:
        """The lane had fewer events than its quota."""
        self._spend(lane, -events, self.charges[lane])

    def is_quick(self, lane: Lane) -> bool:
        assert lane.handler
        return not lane.batch and may_claim_ahead(lane, lane.handler) and self._run_time(lane) < BATCH_SECONDS / 2

    def _spend(self, lane: Lane, events: int, charge: float) -> None:
        lane.charge(events * charge)
        calls = events
        if lane.batch:
            before = self._listed[group := group_of(lane)]
            self._listed[group] += events
            calls = -before // lane.batch - -(before + events) // lane.batch
        self._idle, self._events = self._idle - calls, self._events - events
        self._seconds -= events * min(charge, BATCH_SECONDS)
        self._rated -= events if lane.limits else 0

    def _gap(self, lane: Lane) -> int:
        """The room that is left in the last list that is planned for a lane's group."""
        return -self._listed[group_of(lane)] % lane.batch

    def _run_time(self, lane: Lane) -> float:
        assert lane.handler
        return self._run_times.get(lane.handler.pattern, BATCH_SECONDS) if lane.run_time is None else lane.run_time

    def _charge(self, lane: Lane) -> float:
        call = min(max(self._run_time(lane), 1e-6 if self.is_quick(lane) else LEAST_CHARGE), _MOST_IN_ADVANCE)
        return call / (lane.batch or 1)


def may_claim_ahead(lane: Lane, handler: Handler) -> bool:
    """Not an event that a crash would be blamed on, nor one that would take a place under a `Concurrency`."""
    return not (lane.key.alone or handler.max_attempts == 1 or any(limit.per is None for limit in lane.limits))
