"""A worker's look for work, and its claims."""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime, timedelta
from functools import cache, partial
from heapq import heapify, heappop, heappush
from itertools import count
from time import monotonic
from typing import NamedTuple

from ...._core import clock, conf, registry
from ...._core.registry import Handler
from ....models import Node
from ....store import Database, versions
from ....store.dialects.base import to_time
from ....store.queue import batch_members, cancellations, events, leases, ordering, pauses, ready
from ....store.queue.claim import Claim
from ....store.queue.ready import LaneKey
from ....store.workflows import waking
from ...processes.heartbeat import Heartbeat
from . import batches
from .directory import Directory
from .lane import Lane, State, Work
from .limiter import Claims, Limiter, Quotas
from .order import Order
from .plan import BATCH_SECONDS, LEAST_CHARGE, Plan

# A claim that comes back shorter than this has emptied its lanes, and the next can follow without another look.
_SHORT_CLAIM = 64
# A batch is shared among this many lanes at most. The others have their turn in the next.
_MOST_LANES = 300
_FEW_PAUSES = 100
_claims = count(1)


class Look(NamedTuple):
    now: datetime
    #: When something next comes due or expires.
    next_at: datetime | None
    #: Ordered events have yet to be put in line, or workflows to be woken.
    unsorted: bool
    #: It changed something, so the next look may find more.
    progress: bool
    #: The running events that have been asked to stop.
    to_cancel: Collection[int]


class Claimer:
    """`order_for` says which order a lane belongs in: there is one for each executor."""

    def __init__(
        self,
        db: Database,
        heartbeat: Heartbeat,
        order_for: Callable[[Handler, bool], Order],
        wake: Callable[[], None] | None,
    ) -> None:
        self._db, self._heartbeat, self._order_for = db, heartbeat, order_for
        self.limiter = Limiter(db, wake)
        self.directory = Directory(db, self._serves)
        self._setup: object = None
        self._orders: set[Order] = set()
        self._timers: list[tuple[datetime, int, Lane]] = []
        self._pauses, self._pauses_seen, self._pauses_at = pauses.Pauses([]), 0, 0.0
        self._newer: list[Node] = []
        self._newer_until = self._looked_at = 0.0
        #: For each pattern, the recent seconds that a call takes: the guess for a lane that has not run yet.
        self.run_times: dict[str, float] = {}

    def look(self, *, complete: bool) -> Look:
        db, self._looked_at = self._db, monotonic()
        directory = self._current_directory()
        read_pauses = complete or self._pauses.count < _FEW_PAUSES or self._looked_at >= self._pauses_at
        hurried = any(order.fair and order.lanes for order in self._orders)
        prospect = directory.look(complete=complete, hurried=hurried, pauses=read_pauses)
        now = self._now = prospect.now
        if prospect.pauses is not None:
            self._follow_pauses(prospect.pauses)
        to_cancel, settled = cancellations.review(db) if prospect.cancellations else ((), 0)
        expired = events.expire(db) if prospect.next_expiry and prospect.next_expiry <= now else 0
        waits = waking.settle(db, prospect.unsettled) if prospect.unsettled else waking.Settled()
        sorted_ = ordering.sort(db) if prospect.unsorted else ordering.Sorted()
        if sorted_.promoted or waits.woken:
            directory.hint(ready.lanes_of(db, [*sorted_.promoted, *waits.woken]))
        self._place_all(now, complete)
        times = (self._next_timer(), self.limiter.next_at(), prospect.next_expiry)
        next_at = min((at for at in times if at and at > now), default=None)
        changed = bool(expired or sorted_.cleared or waits.cleared or settled)
        return Look(now, next_at, prospect.unsorted or bool(prospect.unsettled), changed, to_cancel)

    def claim(
        self, order: Order, *, idle: int, width: int, most: int, token: Callable[[], int]
    ) -> Iterator[list[Work]]:
        """Claim what is next in an order. Each list is to be started before the next is asked for."""
        plan, taken = Plan(self.run_times, idle=idle, width=width, most=most), 0
        for _ in range(_SHORT_CLAIM):
            plan.restart()
            (self._plan_fairly if order.fair else self._plan_by_age)(order, plan)
            if not plan.quotas:
                return
            plan.fill_calls()
            work, short = self._claim(order, plan, token())
            plan.made(len(work))
            yield work
            if not short or (taken := taken + sum(len(each.claims) for each in work)) >= _SHORT_CLAIM:
                return

    def charge_running(self, running: Iterable[Work]) -> None:
        """An event that runs longer than was expected pays as it goes, or its tenant could take every thread."""
        now = monotonic()
        for work in running:
            if (owed := now - work.claimed_at - work.charged) > BATCH_SECONDS:
                work.charge(owed)

    def ran(self, work: Work, seconds: float) -> None:
        pattern = work.handler.pattern
        work.charge((seconds if work.charged < LEAST_CHARGE else max(seconds, LEAST_CHARGE)) - work.charged)
        for lane in work.lanes():
            lane.run_time = seconds if lane.run_time is None else 0.9 * lane.run_time + 0.1 * seconds
        # Among very quick events, one that waited for its thread's turn says little, so there it has less weight.
        usual = self.run_times.get(pattern, seconds)
        weight = 0.01 if seconds < BATCH_SECONDS / 2 and usual < LEAST_CHARGE else 0.1
        self.run_times[pattern] = usual + weight * (seconds - usual)

    def came_back(self, work: Work, *, started: bool) -> None:
        """The event is pending again, or dead."""
        for lane in work.lanes():
            self.directory.doubt(lane)
            lane.start = min(lane.start, (to_time(work.claim.run_at), 0))
        if not started:
            work.charge(-work.charged)
            if work.lane.has_a_rate and monotonic() > work.start_by:
                self.limiter.missed(work.start_by - work.claimed_at)

    def _current_directory(self) -> Directory:
        """A test may register handlers, or change settings, in the middle of a simulation."""
        setup = (list(registry.handlers.values()), conf.get().apps)
        if setup != self._setup:
            for lane in self.directory:
                self._set_aside(lane, State.IDLE)
            self._setup, self.directory = setup, Directory(self._db, self._serves)
        return self.directory

    def _serves(self, key: LaneKey) -> Handler | None:
        ours = key.app in conf.get().apps and key.queue in self._heartbeat.node.queues
        return registry.handler_for(key.topic) if ours else None

    def _follow_pauses(self, fingerprint: int) -> None:
        if fingerprint != self._pauses_seen:
            self._pauses, self._pauses_seen = pauses.read(self._db), fingerprint
            self.directory.changed.update(self.directory)
        self._pauses_at = monotonic() + conf.get().poll_interval.total_seconds() / 2

    def _place_all(self, now: datetime, complete: bool) -> None:
        changed = self.directory.changed
        while (at := self._next_timer()) and at <= now:
            changed.add(heappop(self._timers)[2])
        for lane in self.limiter.release(now, everything=complete):
            lane.enter(State.IDLE)
            changed.add(lane)
        self.limiter.survey(
            [lane for lane in changed if lane.limits and lane.state is State.IDLE and lane.run_at <= now], now
        )
        for lane in list(changed):
            self._place(lane, now)
            changed.remove(lane)  # only now: placing it may fail, and nothing else would bring it back
        if len(self._timers) > 2 * len(self.directory) + 1000:
            self._timers = [entry for entry in self._timers if entry[2].ticket == entry[1]]
            heapify(self._timers)
        for order in self._orders if not clock.simulated() else ():
            first = None if order.fair else order.first()
            order.choose_how(self._expected(first) if first else 0)

    def _place(self, lane: Lane, now: datetime) -> None:
        key = lane.key
        if lane.handler is None or self._pauses.holding(key.app, key.queue, key.topic, key.tenant):
            self._set_aside(lane, State.IDLE)
        elif lane.run_at > now:
            heappush(self._timers, (lane.run_at, self._set_aside(lane, State.FUTURE), lane))
        elif lane.state is not State.PARKED:
            lane.waiting_since = lane.waiting_since or monotonic()
            self._orders.add(order := self._order_for(lane.handler, key.alone))
            if not self._held(order, lane):
                order.add(lane)

    def _set_aside(self, lane: Lane, state: State) -> int:
        for order in self._orders:
            order.lanes.discard(lane)
        lane.waiting_since = None
        return lane.enter(state)

    def _next_timer(self) -> datetime | None:
        while self._timers and self._timers[0][2].ticket != self._timers[0][1]:
            heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def _expected(self, lane: Lane) -> float:
        return lane.run_time or self.run_times.get(lane.handler.pattern if lane.handler else "", 0)

    def _held(self, order: Order, lane: Lane) -> bool:
        """Set a lane aside if it may not start now."""
        if self._heartbeat.node.version and self._left_to_a_newer_version(lane.key):
            again = self._now + min(conf.get().poll_interval, timedelta(seconds=1))
            heappush(self._timers, (again, self._set_aside(lane, State.FUTURE), lane))
        elif not (lane.limits and self.limiter.park_if_held(lane)):
            return False
        order.lanes.discard(lane)
        return True

    def _plan_fairly(self, order: Order, plan: Plan) -> None:
        first = None
        while (lane := order.first()) and lane.key.priority == (first or lane).key.priority:
            if lane not in plan.quotas and self._held(order, lane):
                continue
            # If the lane whose turn it is has no room, nobody goes: a batch of others would keep every thread busy.
            if not (events := plan.room_for(lane, among=min(len(order.lanes), _MOST_LANES))):
                return
            first = first or lane
            plan.take(lane, events)

    def _plan_by_age(self, order: Order, plan: Plan) -> None:
        while (first := order.first()) and self._held(order, first):
            pass
        if not (first and (room := plan.room_for(first))):
            return
        lanes = [lane for lane in order.oldest(room) if lane is first or not self._held(order, lane)]
        if len(lanes) == 1:
            plan.take(first, room)
            return
        for n in ready.oldest_first(self._db, {lane.key: lane.start for lane in lanes}, self._now, room) or [0]:
            if not plan.room_for(lanes[n]):
                return
            plan.take(lanes[n], 1)

    def _claim(self, order: Order, plan: Plan, token: int) -> tuple[list[Work], bool]:
        """Return the work in the order in which it is to start, and whether some lane gave less than was planned."""
        claimed_at, number = monotonic(), next(_claims)
        granted = self.limiter.claim(plan.quotas, partial(self._lease, token), fair=order.fair)
        start_by, batch, short = claimed_at + conf.get().worker_lease.total_seconds() / 2, [], False
        # Those that may not wait go first.
        for lane in (
            sorted(plan.quotas, key=lambda lane: plan.is_quick(lane) + (not lane.limits)) if order.fair else plan.quotas
        ):
            claims, handler, charge = granted.claims.get(lane, []), lane.handler, plan.charges[lane]
            assert handler
            by = min(start_by, granted.start_by) if lane.has_a_rate else start_by
            batch += [Work(claim, handler, lane, charge, claimed_at, by) for claim in claims]
            lane.served = number if claims else lane.served
            if missing := plan.quotas[lane] - len(claims):
                plan.give_back(lane, missing)
                short = True
            if len(claims) < granted.quotas.get(lane, 0):
                self._set_aside(lane, State.IDLE)
            if lane.state is State.IDLE or not order.fair:
                self.directory.doubt(lane)
        for work in batch:
            if work.claim.expires_at:
                left = (to_time(work.claim.expires_at) - self._now).total_seconds()
                work.start_by = min(work.start_by, self._looked_at + left)
        if not order.fair and len(plan.quotas) > 1:
            batch.sort(key=lambda work: (not work.lane.limits, work.claim.run_at, work.claim.id))
        return batches.pack(batch) if any(lane.batch for lane in plan.quotas) else batch, short

    def _lease(self, token: int, quotas: Quotas) -> Claims:
        claims = self._lease_first(token, quotas)
        for lane, taken in claims.items():
            if taken:
                lane.start = to_time(taken[-1].run_at), taken[-1].id
        return self._with_riders(claims, quotas)

    def _lease_first(self, token: int, quotas: Quotas) -> Claims:
        asked = [
            leases.Quota(lane.key, most, lane.handler.max_attempts, lane.start)
            for lane, most in quotas.items()
            if lane.handler
        ]
        lease, worker = conf.get().worker_lease, self._heartbeat.node.id
        claims = leases.claim(self._db, asked, self._now, worker=worker, lease=lease, token=token)
        if len(quotas) == 1:
            return dict.fromkeys(quotas, claims)
        by_key: dict[tuple[object, ...], list[Claim]] = {lane.key: [] for lane in quotas}
        for claim in claims:
            by_key[claim.topic, claim.queue, claim.app, claim.alone, claim.priority, claim.tenant].append(claim)
        return {lane: by_key[lane.key] for lane in quotas}

    def _with_riders(self, claims: Claims, quotas: Quotas) -> Claims:
        """Add the events that are behind those of batch handlers. They count as their first event's lane's."""
        lanes, wanted = {}, {}
        for lane in (lane for lane in quotas if lane.batch):
            for head, room in batches.room_for_riders(lane, claims[lane], quotas[lane]):
                lanes[head], wanted[head] = lane, room
        if not wanted:
            return claims

        @cache
        def handler_of(key: LaneKey) -> Handler | None:
            held = key.alone or self._pauses.holding(key.app, key.queue, key.topic, key.tenant)
            return None if held else self._serves(key)

        def fits(head: Claim, key: LaneKey) -> bool:
            return handler_of(key) is lanes[head].handler

        for head, riders in batch_members.claim(self._db, wanted, fits, conf.get().worker_lease).items():
            claims[lanes[head]] += riders
        return claims

    def _left_to_a_newer_version(self, key: LaneKey) -> bool:
        if monotonic() >= self._newer_until:
            us, peers = self._heartbeat.node, self._heartbeat.peers()
            newness = versions.newness(peers)
            self._newer = [
                peer for peer in peers if peer.version not in ("", us.version) and newness(peer) > newness(us)
            ]
            self._newer_until = monotonic() + min(conf.get().poll_interval.total_seconds(), 1)
        return any(key.queue in peer.queues and registry.best_pattern(peer.patterns, key.topic) for peer in self._newer)
