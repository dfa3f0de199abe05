"""A worker's loop for notifications: store answers, renew leases, start more offers.

Routes run on threads of their own, so none can hold it up, and it does all the SQL, so they need no connection.
"""

import logging
from collections import deque
from datetime import datetime
from functools import partial
from math import inf
from time import monotonic
from typing import NamedTuple

from .. import conf, registry
from ..notifications import _deliver
from ..notifications._deliver import Delivery, Outcome
from ..notifications._routes import Offer
from ..store import Database, offers
from ..store.offers import OfferQueue
from . import node
from .errands import Errands
from .loop import Loop

logger = logging.getLogger(__name__)

#: An offer that has taken this many seconds makes way for another, up to `_STRETCH` times the number of threads.
SLOW_AFTER = 0.2
_STRETCH = 4
#: A route that has not answered in this many seconds counts as having declined.
GIVE_UP_AFTER = 300.0
#: Recipients to look at beyond those that are wanted, in case others are taking the first.
SPARE = 16
LONG_AGO = datetime.fromisoformat("1000-01-01T00:00:00+00:00")


class _Running(NamedTuple):
    claim: Delivery
    kind: str
    since: float


class Courier(Loop):
    def __init__(self, db: Database, threads: int) -> None:
        super().__init__(db, "The courier")
        self._threads, self._errands = threads, Errands("route")
        self._running: dict[tuple[str, str], _Running] = {}
        self._answered: deque[Outcome] = deque()
        self._unsettled: list[Outcome] = []
        self._renew_at = 0.0
        self._misses = 0
        self._from_newest: set[OfferQueue] = set()
        self._held_until, self._started_at = 0.0, LONG_AGO
        #: Set it to leave out retries that are due later, and to stop as soon as nothing else is due or running.
        self.stop_after: datetime | None = None
        self.offers_made = 0

    def hold_backlog(self, seconds: float) -> None:
        """For a while, offer only new messages. 0 ends that."""
        self._held_until = monotonic() + seconds
        self.wake()

    def step(self) -> float:
        self._store_answers()
        self._keep_leases()
        delay = conf.get().poll_interval.total_seconds()
        if registry.routes and not self.stopping:
            delay = min(delay, self._start_offers())
        if self._running:
            delay = min(delay, self._renew_at - monotonic(), SLOW_AFTER if self._unsettled else delay)
        return delay

    def finished(self) -> bool:
        return self.stopping and not self._running

    def close(self) -> None:
        self._errands.close()

    def _store_answers(self) -> None:
        while self._answered:
            self._unsettled.append(self._answered.popleft())
        if outcomes := self._unsettled:
            # They are forgotten only now: if the database is away, they are kept for the next step.
            self._unsettled = _deliver.settle(self.db, outcomes, wait=False)
            for lease in {each.claim.lease for each in outcomes} - {each.claim.lease for each in self._unsettled}:
                self._running.pop(lease, None)

    def _keep_leases(self) -> None:
        now = monotonic()
        if not self._running:
            self._renew_at = now + node.beat_seconds()
        elif now >= self._renew_at:
            offers.renew(self.db, list(self._running), conf.get().worker_lease)
            self._renew_at = now + node.beat_seconds()
            answered = {outcome.claim.lease for outcome in self._unsettled}
            for claim, _, since in self._running.values():
                if now - since > GIVE_UP_AFTER and claim.lease not in answered:
                    logger.error("The route has not answered for notification %d, which stays parked", claim.id)
                    self._unsettled.append(Outcome(claim, Offer.ABSENT))

    def _start_offers(self) -> float:
        """Start what is due and has room, and return how long there is no point in looking again."""
        now, firsts = offers.outlook(self.db, list(registry.routes))
        if self._started_at == LONG_AGO:
            self._started_at = now
        holding = monotonic() < self._held_until
        waits, missed = [inf], False
        for lane, first in firsts.items():
            until = now if lane.urgent else self.stop_after or now
            if first > until:
                waits.append(inf if self.stop_after else (first - now).total_seconds())
            elif (room := self._room(lane)) <= 0:
                waits.append(self._until_one_is_slow())
            elif lane.urgent or not holding:
                started = self._start(lane, self._started_at if holding else LONG_AGO, until, room)
                missed |= not started and not holding
                waits.append(0 if started else inf)
        self._misses = self._misses + 1 if missed else 0
        if self.stop_after and not self._running and not 0 < self._misses < 6:
            self.stop()
        # Others hold what is due. They may be done in a moment, but do not spin on them.
        return min(*waits, 0.005 * 2 ** min(self._misses, 16) if missed else inf)

    def _room(self, lane: OfferQueue) -> int:
        """Each kind has threads of its own, and retries leave half of them to new messages."""
        ages = [monotonic() - since for _, kind, since in self._running.values() if kind == lane.kind]
        threads = self._threads if lane.urgent else max(self._threads // 2, 1)
        most = _STRETCH * self._threads // (1 if lane.urgent else 2)
        return min(threads - sum(age < SLOW_AFTER for age in ages), most - len(ages))

    def _until_one_is_slow(self) -> float:
        left = (running.since + SLOW_AFTER - monotonic() for running in self._running.values())
        return min((seconds for seconds in left if seconds > -0.01), default=inf)

    def _start(self, lane: OfferQueue, since: datetime, until: datetime, room: int) -> bool:
        newest = lane in self._from_newest
        recipients = offers.due(self.db, lane, since, until, room + SPARE, newest=newest)
        # A backlog of new messages is taken from both ends in turn, so the next one need not wait behind it.
        self._from_newest.discard(lane)
        if lane.urgent and not newest and len(recipients) > room:
            self._from_newest.add(lane)
        claims = _deliver.claim(self.db, recipients, room)
        for claim in claims:
            self._errands.start(partial(_deliver.attempt, claim), self._answer)
            self._running[claim.lease] = _Running(claim, lane.kind, monotonic())
        self.offers_made += len(claims)
        return bool(claims)

    def _answer(self, outcome: Outcome) -> None:
        self._answered.append(outcome)
        self.wake()
