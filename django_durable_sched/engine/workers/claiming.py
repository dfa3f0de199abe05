"""Choosing which events a worker claims next, and how many."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import groupby
from time import monotonic
from typing import NamedTuple

from ... import conf, registry, versions
from ...models import Node
from ...registry import Handler
from ...store import Database, leases, ordering
from ...store.base import BATCH
from ...store.leases import Claim
from ...store.ready import Lane
from ...store.ready import survey as survey_lanes
from ..processes.heartbeat import Heartbeat

Ready = list[tuple[Lane, Handler]]

# A batch is about this many seconds of work for each thread.
BATCH_SECONDS = 0.05


class Look(NamedTuple):
    now: datetime
    #: Most urgent first.
    ready: Ready
    #: When the first event that is not yet ready will be.
    next_at: datetime | None
    #: Some ordered events have yet to be put in line.
    unsorted: bool
    #: This look put some in line, so the next may find more.
    sorted_some: bool


class Claimer:
    def __init__(self, db: Database, heartbeat: Heartbeat) -> None:
        self._db, self._heartbeat = db, heartbeat
        self._newer: list[Node] = []
        self._newer_until = 0.0
        #: For each pattern, the recent seconds that a call takes. The executors keep it up to date.
        self.run_times: dict[str, float] = {}

    def look(self) -> Look:
        survey = survey_lanes(self._db, registry.handlers)
        if sorted_some := survey.unsorted and ordering.sort(self._db) > 0:
            survey = survey_lanes(self._db, registry.handlers)
        apps, queues = conf.get().apps, self._heartbeat.node.queues
        ready, future = [], []
        for lane in survey.lanes:
            if lane.app not in apps or lane.queue not in queues or not (handler := registry.handler_for(lane.topic)):
                continue
            if lane.run_at > survey.now:
                future.append(lane.run_at)
            elif not self._left_to_a_newer_version(lane):
                ready.append((lane, handler))
        ready.sort(key=lambda pair: (-pair[0].priority, pair[0].run_at, pair[0].first_id))
        return Look(survey.now, ready, min(future, default=None), survey.unsorted, sorted_some)

    def claim(self, ready: Ready, now: datetime, *, idle: int, width: int, most: int, token: int) -> list[Claim]:
        """Claim the most urgent events: `idle` of them, or, if they are fast, a batch for `width` threads."""
        claims: list[Claim] = []
        for _, group in groupby(ready, key=lambda pair: pair[0].priority):
            rest, taken = list(group), len(claims)
            while rest and len(claims) == taken:
                together, rest = self._split(rest)
                batch = self._batch(together, width)
                if claims and (rest or not batch):
                    return claims
                # Stop where the other lanes begin, so that the oldest event goes first across them all.
                limit = min(max(idle, batch), most - len(claims))
                claims += self._claim_together(together, rest[0][0].run_at if rest else now, limit, token)
            # A batch that is this short has emptied its priority, and can go on with the next without another look.
            if len(claims) > taken and (rest or len(claims) >= min(batch, leases.LEAST_WINDOW)):
                break
        return claims

    def _batch(self, ready: Ready, width: int) -> int:
        """How many events of these lanes make a batch. 0: some may only be claimed when they can start."""
        if not self._fast(*ready[0]):  # `_split` has put only fast lanes with a fast one
            return 0
        slowest = max(self.run_times[handler.pattern] for _, handler in ready)
        return min(int(width * BATCH_SECONDS / max(slowest, 1e-6)), BATCH)

    def _split(self, ready: Ready) -> tuple[Ready, Ready]:
        """The lanes that can share one claim with the first, and the others."""
        first, batched = ready[0][1], self._fast(*ready[0])

        together: Ready = []
        others: Ready = []
        for lane, handler in ready:
            limited = first.concurrency or handler.concurrency
            shares = handler is first if limited else not batched or self._fast(lane, handler)
            (together if shares else others).append((lane, handler))
        return together, others

    def _fast(self, lane: Lane, handler: Handler) -> bool:
        # Never claim ahead an event that a crash would be blamed on, or one that counts against `concurrency`.
        careful = lane.alone or handler.max_attempts == 1 or handler.concurrency
        return not careful and self.run_times.get(handler.pattern, BATCH_SECONDS) < BATCH_SECONDS / 2

    def _claim_together(self, ready: Ready, until: datetime, limit: int, token: int) -> list[Claim]:
        handler = ready[0][1]
        if handler.concurrency:
            with self._db.engine_transaction():
                # Counting and claiming must be one step, or two workers would each take the last place.
                self._db.lock(f"concurrency:{handler.pattern}")
                running = leases.running_by_topic(self._db, conf.get().apps)
                taken = sum(count for topic, count in running.items() if registry.handler_for(topic) is handler)
                return self._claim(ready, until, min(limit, handler.concurrency - taken), token)
        return self._claim(ready, until, limit, token)

    def _claim(self, ready: Ready, until: datetime, limit: int, token: int) -> list[Claim]:
        if limit <= 0:
            return []
        # A few more lanes than events, in case the first events of some are held.
        limits: Mapping[Lane, int] = {lane: handler.max_attempts for lane, handler in ready[: limit + 64]}
        worker, lease = self._heartbeat.node.id, conf.get().worker_lease
        return leases.claim(self._db, limits, until=until, limit=limit, worker=worker, lease=lease, token=token)

    def _left_to_a_newer_version(self, lane: Lane) -> bool:
        if not self._heartbeat.node.version:
            return False
        if monotonic() >= self._newer_until:
            self._newer = _newer(self._heartbeat.node, self._heartbeat.peers())
            self._newer_until = monotonic() + min(conf.get().poll_interval.total_seconds(), 1)
        return any(
            lane.queue in peer.queues and registry.best_pattern(peer.patterns, lane.topic) for peer in self._newer
        )


def _newer(us: Node, peers: Sequence[Node]) -> list[Node]:
    newness = versions.newness(peers)
    return [peer for peer in peers if peer.version not in ("", us.version) and newness(peer) > newness(us)]
