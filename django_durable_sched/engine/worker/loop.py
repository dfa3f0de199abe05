"""A worker's loop: store outcomes and claim more. Handlers run in its executors."""

import logging
import os
from collections.abc import Callable, Sequence
from datetime import datetime
from math import inf
from time import monotonic

from ..._core import conf, registry
from ..._core.registry import Handler
from ...store import Database
from ...store.queue import leases
from ..processes.consumer import Consumer, Poll
from ..processes.heartbeat import Heartbeat
from ..processes.recycling import NO_RECYCLING, Recycling
from . import repeats, writer
from .claiming.claimer import Claimer
from .claiming.lane import Work
from .claiming.order import Order
from .claiming.plan import BATCH_SECONDS
from .controls import Controls
from .executors.base import Executor
from .executors.event_loop import EventLoopExecutor
from .executors.subprocesses import Subprocesses
from .executors.threads import ThreadExecutor
from .following import Follower
from .pace import Pace
from .renewal import Renewer
from .writer import Ended, Writer

logger = logging.getLogger(__name__)

# A batch that has not all started by then was slower than expected. Another worker may be idle.
HAND_BACK_AFTER = 5 * BATCH_SECONDS


class Worker(Consumer):
    """`threads` is their number, or one executor to use for every handler."""

    def __init__(
        self,
        db: Database,
        heartbeat: Heartbeat,
        threads: int | Executor,
        *,
        spawns: bool = False,
        recycling: Recycling = NO_RECYCLING,
    ) -> None:
        super().__init__(db, "The worker")
        self._heartbeat, self._recycling, self._inline = heartbeat, recycling, isinstance(threads, Executor)
        self._claimer = Claimer(db, heartbeat, self._order_for, None if self._inline else self.wake)
        #: All the work whose outcome is not stored yet. Other threads use it too, so only copies are iterated.
        self._leased: set[Work] = set()
        self._controls = Controls(db, self._leased, self.wake)
        self._children = Subprocesses(db, heartbeat.node.id, recycling, enabled=spawns)
        self._follower = Follower(db, self._leased, self._look_for)
        self._follower.enabled = recycling.max_events is None  # which is kept to by counting the loop's claims
        if isinstance(threads, Executor):
            self._plain = self._async = threads
        else:
            self._plain = ThreadExecutor(db, threads, self.wake, self._children, self._follower)
            self._async = EventLoopExecutor(db, threads, self.wake)
        self._executors = list(dict.fromkeys([self._plain, self._async]))
        self._writer, self._renewer = Writer(db, self._stored, self.wake), Renewer(db, heartbeat, self._leased)
        self._pace = Pace()
        #: The tokens of claims that failed, and may have committed all the same, each with when to stop looking.
        self._unanswered: dict[int, float] = {}
        #: How many events it has claimed and not handed back, and how many of those are stored.
        self._taken = self._finished = 0
        #: How many events it had claimed when it last read every lane.
        self._looked_everywhere: int | None = None
        #: Called once, when the worker stops because it is to be recycled.
        self.on_retire: Callable[[], None] = lambda: None

    def step(self) -> float:
        if self._renewer.ident is None:
            self._heartbeat.join()
            self._renewer.start()
        self._heartbeat.node.short_of_connections = any(executor.refused for executor in self._executors)
        delay = super().step()
        self._controls.step()
        return min(delay, self._controls.longest_sleep())

    def poll(self) -> Poll:
        ahead = self._pace.may_claim_ahead(self._plain)
        if not (self._plain.idle or ahead) and not any(handler.is_async for handler in registry.handlers.values()):
            return Poll()
        if self._pace.may_skip_the_look() and self._claim_all()[0]:
            return Poll(progress=True)
        # A worker that ends when it finds nothing must have looked everywhere. With few lanes, every look does.
        ends = self._inline or self.stop_when_idle
        poll = self._poll(complete=ends and self._looked_everywhere is None)
        if ends and self._looked_everywhere != self.claimed and not poll.progress and self._claimer.directory.many:
            poll = self._poll(complete=True)
        return poll

    def drain(self, complaint: str) -> datetime | None:
        self._looked_everywhere = None
        return super().drain(complaint)

    def store_outcomes(self) -> None:
        for executor in self._executors:
            if self.stopping or (executor.backlog and monotonic() - executor.filled_at > HAND_BACK_AFTER):
                executor.give_up_waiting()
                self._pace.slowed()
            while executor.ended:
                work, outcome, seconds = executor.ended.popleft()
                self._writer.add((work, outcome, seconds or 0))
                if seconds is not None:
                    self._claimer.ran(work, seconds)
        self._writer.flush(hurried=self._pace.brisk)
        if not self.stopping and (why := self._recycling.reason(self._finished)):
            logger.info("Worker %d %s. It finishes what it has started, and is replaced.", os.getpid(), why)
            self.stop()
            self.on_retire()

    def renew(self) -> None:
        """The leases have a thread of their own. This is what else is due at each beat."""
        if self._renewer.overdue:
            # It may have found the server full. A worker that can claim must renew, and one that cannot must not claim.
            self._renewer.step()
        for token, until in self._unanswered.copy().items():
            leases.hand_back_token(self.db, self._heartbeat.node.id, token)
            if monotonic() > until:
                del self._unanswered[token]
        self._children.trim()
        repeats.flush()

    def busy(self) -> bool:
        return bool(self._leased)

    def longest_sleep(self) -> float:
        if self.stopping or any(executor.backlog for executor in self._executors):
            return BATCH_SECONDS
        waits = [writer.RETRY_AFTER if self._writer.blocked else inf]
        if self._plain.idle:  # else there will be no look
            waits += [self._claimer.limiter.longest_sleep(), self._claimer.directory.until_next_page()]
        return min(waits)

    def stalled(self) -> bool:
        return super().stalled() or self._renewer.stalled()

    def stop(self) -> None:
        self._follower.enabled = False
        self._heartbeat.stop_serving()
        self._renewer.wake()
        super().stop()

    def close(self) -> None:
        for executor in self._executors:
            executor.close()
        self._children.trim(idle_for=0)
        self._claimer.limiter.counts.close()
        self._writer.close()
        repeats.flush(everything=True)
        self._renewer.stop()
        if self._renewer.is_alive():
            self._renewer.join()

    def _poll(self, *, complete: bool) -> Poll:
        claimer, since = self._claimer, monotonic()
        look = claimer.look(complete=complete)
        self._pace.looked(since)
        self._controls.cancel(look.to_cancel)
        if complete:
            self._looked_everywhere = self.claimed
        claimed, wanted = self._claim_all()
        progress = claimed or look.progress or claimer.limiter.releasing
        next_at = min(filter(None, (look.next_at, claimer.limiter.next_at())), default=None)
        return Poll(progress, wanted or look.unsorted, look.now, next_at, claimer.limiter.counts.expecting())

    def _claim_all(self) -> tuple[bool, bool]:
        """Return whether anything was claimed, and whether anything was asked for."""
        before, wanted, self._pace.brisk = self.claimed, False, False
        for executor in self._executors:
            idle, room = executor.idle, self._recycling.room(self._taken)
            if executor.order.lanes and (idle or self._pace.may_claim_ahead(executor)) and room > 0:
                wanted = True
                self._claim(executor, idle, room)
        return self.claimed > before, wanted

    def _claim(self, executor: Executor, idle: int, most: int) -> None:
        tokens: list[int] = []
        claimed: list[Work] = []
        report = self._controls.report

        def token() -> int:
            tokens[:] = [leases.new_token()]
            return tokens[0]

        if executor.order.fair and len(self._leased) <= 2 * executor.size:  # else most of them have not started
            self._claimer.charge_running(self._leased.copy())
        try:
            for batch in self._claimer.claim(executor.order, idle=idle, width=executor.size, most=most, token=token):
                tokens.clear()
                events = 0
                for work in batch:
                    events, work.on_progress = events + len(work.claims), report
                self.claimed, self._taken = self.claimed + events, self._taken + events
                self._leased.update(batch)
                claimed += batch
                if batch:
                    executor.submit(batch)
        finally:
            # Left to be rescued, an at-most-once event would be dead without having run.
            if tokens:
                self._look_for(tokens[0])
        self._pace.claimed(executor, claimed)

    def _look_for(self, token: int) -> None:
        self._unanswered[token], self._renew_at = monotonic() + conf.get().worker_lease.total_seconds(), 0

    def _stored(self, batch: Sequence[Ended]) -> None:
        claimer, kind = self._claimer, batch[0][1].kind
        events = 0
        for work, _, _ in batch:
            self._leased.remove(work)
            events += len(work.claims)
            for lane in work.lanes() if work.lane.limits else ():
                claimer.limiter.ended(lane)
            if kind != "done":
                claimer.came_back(work, started=kind != "unstarted")
        if kind == "unstarted":
            self._taken -= events
        else:
            self._finished += events

    def _order_for(self, handler: Handler, alone: bool) -> Order:
        on_the_loop = handler.is_async and not self._children.needed_for(handler, alone=alone)
        return (self._async if on_the_loop else self._plain).order
