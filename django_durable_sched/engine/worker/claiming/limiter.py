"""Keeping to `Rate` and `Concurrency` limits, and setting aside the lanes that wait for one."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime, timedelta
from heapq import heappop, heappush
from itertools import count as counter
from math import inf, pow
from time import monotonic
from typing import NamedTuple

from ...._core import clock, conf
from ....outbox.usage import Share, Usage
from ....store import Database
from ....store.queue.claim import Claim
from .counts import SLOW_AFTER, Counts
from .lane import Lane, State
from .order import SHORT

# The time in which the events of a claim must start, or go back: see `Limiter.claim`.
_LEAST_SLACK, _MOST_SLACK = 0.025, 5.0
_SLACK_HALF_LIFE = 3.0
_LOCK_RETRY = 0.005
_MOST_RELEASED = 256
_serial = counter()

Quotas = dict[Lane, int]
Claims = dict[Lane, list[Claim]]


class Granted(NamedTuple):
    claims: Claims
    #: What was asked of the database, which may be less than was wanted.
    quotas: Quotas
    #: On the monotonic clock, for events under a rate.
    start_by: float = inf


class _Hold:
    """The lanes that wait for one allowance."""

    def __init__(self) -> None:
        self.lanes: list[tuple[int, int, datetime, int, int, Lane]] = []
        #: Names the timer that will open it. None: it is open, and lets its lanes go a few at a time.
        self.closed: int | None = None


class Limiter:
    def __init__(self, db: Database, wake: Callable[[], None] | None) -> None:
        self._db, self.counts = db, Counts(wake)
        self._holds: dict[Share, _Hold] = {}
        self._open: set[Share] = set()
        # A rate frees up by the database's clock, which a simulation moves. Anything else is simply tried again.
        self._by_clock: list[tuple[datetime, int, Share]] = []
        self._by_timer: list[tuple[float, int, Share]] = []
        self._slack, self._slack_at = _LEAST_SLACK, 0.0

    @property
    def releasing(self) -> bool:
        return bool(self._open)

    def next_at(self) -> datetime | None:
        return self._by_clock[0][0] if self._by_clock else None

    def longest_sleep(self) -> float:
        until_timer = self._by_timer[0][0] - monotonic() if self._by_timer else inf
        return min(until_timer, SLOW_AFTER if self.counts.expecting() else inf)

    def release(self, now: datetime, *, everything: bool) -> Iterator[Lane]:
        """The lanes whose limit may have room again. One allowance lets go of no more than it could serve."""
        if everything:
            self.counts.forget()
        for share in self.counts.collect():
            self._reopen(share)
        for timers, due in ((self._by_clock, now), (self._by_timer, inf if everything else monotonic())):
            while timers and timers[0][0] <= due:  # type: ignore[operator]
                _, serial, share = heappop(timers)  # type: ignore[misc]
                if share in self._holds and self._holds[share].closed == serial:
                    self._reopen(share)
        for share in self._open.copy():
            waiting, room = self._holds[share].lanes, min(self.counts.get(share) or _MOST_RELEASED, _MOST_RELEASED)
            while waiting and room:
                *_, ticket, lane = heappop(waiting)
                if lane.ticket == ticket:
                    room -= 1
                    yield lane
            if not waiting:
                self._open.remove(share)
                del self._holds[share]

    def park_if_held(self, lane: Lane) -> bool:
        for share in _shares(lane):
            hold = self._holds.get(share)
            if not (hold and hold.closed is not None) and not (count := self.counts.get(share)):
                hold = self._close(share, after=inf if count is None else self.counts.fresh_for)
            if hold and hold.closed is not None:
                has_lasted = monotonic() - (lane.waiting_since or inf) > SHORT and not clock.simulated()
                turn = lane.served if has_lasted else 0
                heappush(
                    hold.lanes, (-lane.key.priority, turn, lane.run_at, lane.first_id, lane.enter(State.PARKED), lane)
                )
                return True
        return False

    def survey(self, lanes: Collection[Lane], now: datetime) -> None:
        """Find the tenants that have used up a rate in one statement, and not a few at a time by failing to claim."""
        shares = {share for lane in lanes for share in _shares(lane) if share[0].per and share[0].given.by}
        if len(shares) > 8:
            usage = Usage(self._db, shares, now)
            for share in shares:
                if until := usage.free_at(share, self.counts.get(share) or 0):
                    self._close(share, until=until)

    def claim(self, wanted: Quotas, claim: Callable[[Quotas], Claims], *, fair: bool) -> Granted:
        """Cut the quotas down to what the limits allow, and claim.

        A start is counted when it is claimed, a moment before it happens. So it counts for that much longer, and must
        happen within it.
        """
        shares = {share for lane in wanted for share in _shares(lane)}
        if not shares:
            return Granted(claim(wanted), wanted)
        db, slack = self._db, self._slack_for(shares)
        with db.engine_transaction():
            # Counting and claiming must be one step, or two workers would each take the last place. We do not wait for
            # the lock: its holder may be frozen, and other lanes have nothing to do with this limit.
            locked = {id: db.lock(id, wait=False) for id in {limit.id for limit, _ in shares}}
            counted = [share for share in shares if locked[share[0].id]]
            counted_at, now = monotonic(), db.now()
            usage = Usage(db, counted, now)
            counts = {share: self.counts.get(share) or 0 for share in counted}
            free = Counter({share: max(counts[share] - usage.used(share), 0) for share in counted})
            quotas = _within(wanted, free.copy(), evenly=fair)
            claims = claim(quotas) if quotas else {}
            starts: Counter[Share] = Counter()
            for lane, taken in claims.items():
                starts.update(dict.fromkeys(_shares(lane), len(taken)))
            usage.add_starts(starts, now + timedelta(seconds=slack))
        self._need_slack(2 * (monotonic() - counted_at))
        for share in shares:
            if share not in counts:
                self._close(share, after=_LOCK_RETRY)
            elif starts[share] >= free[share]:
                until = usage.free_at(share, counts[share])
                self._close(share, until=until, after=inf if until else conf.get().poll_interval.total_seconds())
        return Granted(claims, quotas, counted_at + slack if slack else inf)

    def ended(self, lane: Lane) -> None:
        """An event's outcome is stored, so its place is free."""
        for share in _shares(lane):
            if share[0].per is None:
                self._reopen(share)

    def missed(self, slack: float) -> None:
        """An event under a rate did not start within this time, and its turn was wasted."""
        self._need_slack(2 * slack)

    def _need_slack(self, seconds: float) -> None:
        self._slack, self._slack_at = min(max(self._current_slack(), seconds), _MOST_SLACK), monotonic()

    def _current_slack(self) -> float:
        """It fades, so that one stall does not slow every rate for long."""
        return max(self._slack * pow(0.5, (monotonic() - self._slack_at) / _SLACK_HALF_LIFE), _LEAST_SLACK)

    def _slack_for(self, shares: Collection[Share]) -> float:
        periods = [limit.per.total_seconds() for limit, _ in shares if limit.per]
        return max(self._current_slack(), min(min(periods) / 40, 1)) if periods and not clock.simulated() else 0

    def _close(self, share: Share, *, until: datetime | None = None, after: float = inf) -> _Hold:
        hold = self._holds.setdefault(share, _Hold())
        hold.closed = next(_serial)
        self._open.discard(share)
        if until and callable(share[0].given.count):  # it may rise before then
            after = self.counts.fresh_for
        if len(self._by_clock) > 2 * len(self._holds) + 100:
            holds = self._holds
            self._by_clock = sorted(
                each for each in self._by_clock if each[2] in holds and holds[each[2]].closed == each[1]
            )
        if until:
            heappush(self._by_clock, (until, hold.closed, share))
        if after < inf:
            heappush(self._by_timer, (monotonic() + after, hold.closed, share))
        return hold

    def _reopen(self, share: Share) -> None:
        if hold := self._holds.get(share):
            hold.closed = None
            self._open.add(share)


def _shares(lane: Lane) -> list[Share]:
    return [(limit, limit.whose(lane.key.tenant)) for limit in lane.limits]


def _within(wanted: Mapping[Lane, int], free: Counter[Share], *, evenly: bool) -> Quotas:
    """Share out what the limits allow: in the order given, or `evenly`, the longest unserved first."""
    quotas: Counter[Lane] = Counter()
    lanes = sorted(wanted, key=lambda lane: lane.turn) if evenly else list(wanted)
    rivals = Counter(share for lane in lanes for share in _shares(lane))
    even = {share: -(-free[share] // count) for share, count in rivals.items()}
    for most in (even, free) if evenly else (free,):
        for lane in lanes:
            allowed = min([wanted[lane] - quotas[lane], *(min(most[share], free[share]) for share in _shares(lane))])
            quotas[lane] += allowed
            free.subtract(dict.fromkeys(_shares(lane), allowed))
    return +quotas
