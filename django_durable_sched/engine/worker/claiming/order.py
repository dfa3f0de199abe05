"""Whose turn it is, among the lanes that are ready for one executor. A higher priority always goes first.

While the work is short, the oldest event goes first. Once it has lasted, thread time is shared: the tenant that has had
least goes next, and within it the lane that has had least. That is start-time fair queueing, at two levels.
"""

from datetime import datetime
from heapq import heappop, heappush, heapreplace
from itertools import count
from time import monotonic
from weakref import WeakValueDictionary

from .lane import Account, Lane, Seniority, State

#: How long the oldest may go first, so that with the time for a thread to come free, nobody waits a second.
SHORT = 0.6
# Whoever comes back after a time with nothing ready owes at most this many seconds, and is owed none.
_MOST_DEBT = 1.0
# About what it takes to serve a lane in order of age, however quick its events are.
_LANE_SECONDS = 0.0005
_tickets = count(1)


class Order:
    def __init__(self) -> None:
        self.lanes: set[Lane] = set()
        self.fair = False
        self._busy_since: float | None = None
        self._by_age: list[tuple[int, datetime, int, int, Lane]] = []
        self._by_use: list[tuple[int, float, Seniority, int, Account]] = []
        self._accounts: WeakValueDictionary[tuple[int, str], Account] = WeakValueDictionary()
        #: For each priority, what the tenant that has had least has had.
        self._floors: dict[int, float] = {}

    def add(self, lane: Lane) -> None:
        """Also call it when a lane's head has changed."""
        if self.fair and lane in self.lanes and lane.state is State.READY:
            return
        ticket, key = lane.enter(State.READY), lane.key
        self.lanes.add(lane)
        # The work may be older than the order knows: it is empty whenever all of its lanes wait for a limit.
        self._busy_since = min(filter(None, (self._busy_since, lane.waiting_since)), default=None)
        if not self.fair:
            heappush(self._by_age, (-key.priority, lane.run_at, lane.first_id, ticket, lane))
            return
        account = lane.account = self._accounts.setdefault((key.priority, key.tenant), Account())
        if sibling := self._first_of(account):
            lane.used = _rejoin(lane.used, sibling.used)
        heappush(account.lanes, (lane.used, lane.turn, ticket, lane))
        if not account.ticket:
            self.first()  # brings the floor up to date
            account.used, account.ticket = _rejoin(account.used, self._floors.get(key.priority, 0)), next(_tickets)
            heappush(self._by_use, (-key.priority, account.used, lane.turn, account.ticket, account))

    def choose_how(self, run_time: float) -> None:
        """Call it at each look. `run_time` is what the oldest event is expected to take."""
        if not self.lanes:
            self._busy_since = None
            self._restart(fair=False)
            return
        self._busy_since = self._busy_since or monotonic()
        expected = max(run_time, len(self.lanes) * _LANE_SECONDS)
        if not self.fair and monotonic() - self._busy_since + expected > SHORT:
            self._restart(fair=True)

    def first(self) -> Lane | None:
        """The lane whose turn it is. It stays first until it is charged or removed."""
        if not self.fair:
            return next(iter(self.oldest(1)), None)
        while self._by_use:
            priority, used, _, ticket, account = self._by_use[0]
            if (lane := self._first_of(account)) is None:
                heappop(self._by_use)
                account.ticket = 0
            elif account.used != used:
                heapreplace(self._by_use, (priority, account.used, lane.turn, ticket, account))
            else:
                self._floors[-priority] = used
                return lane
        return None

    def oldest(self, most: int) -> list[Lane]:
        """Of the highest priority, the lanes whose first events are oldest."""
        heap = self._by_age
        entries: list[tuple[int, datetime, int, int, Lane]] = []
        while heap and len(entries) < most:
            priority, _, _, ticket, lane = heap[0]
            if lane.ticket != ticket:
                heappop(heap)
            elif entries and priority != entries[0][0]:
                break
            else:
                entries.append(heappop(heap))
        for entry in entries:
            heappush(heap, entry)
        return [lane for *_, lane in entries]

    def _first_of(self, account: Account) -> Lane | None:
        while account.lanes:
            used, _, ticket, lane = account.lanes[0]
            if lane.ticket != ticket:
                heappop(account.lanes)
            elif lane.used != used:
                heapreplace(account.lanes, (lane.used, lane.turn, ticket, lane))
            else:
                return lane
        return None

    def _restart(self, *, fair: bool) -> None:
        if self._by_use or fair:
            self._by_use, self._accounts, self._floors = [], WeakValueDictionary(), {}
        lanes, self.lanes, self._by_age, self.fair = self.lanes, set(), [], fair
        for lane in lanes:
            lane.used = 0
            self.add(lane)


def _rejoin(used: float, floor: float) -> float:
    return min(max(used, floor), floor + _MOST_DEBT)
