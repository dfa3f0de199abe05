"""A worker's loop: store outcomes and claim more. Handlers run in its executors."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from time import monotonic

from ... import conf, registry
from ...registry import Handler
from ...store import Database, leases
from ...store.leases import Claim
from ...store.ready import Lane
from ..processes.consumer import Consumer, Poll
from ..processes.heartbeat import Heartbeat
from ..processes.recycling import NEVER, Recycling
from . import writer
from .claiming import BATCH_SECONDS, Claimer
from .executors.base import Executor, Work
from .executors.event_loop import EventLoopExecutor
from .executors.subprocesses import Subprocesses
from .executors.threads import ThreadExecutor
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
        recycling: Recycling = NEVER,
    ) -> None:
        super().__init__(db, "The worker")
        self._heartbeat, self._claimer, self._recycling = heartbeat, Claimer(db, heartbeat), recycling
        self._children = Subprocesses(db, heartbeat.node.id, recycling, enabled=spawns)
        if isinstance(threads, Executor):
            self._plain = self._async = threads
        else:
            self._plain = ThreadExecutor(db, threads, self._claimer.run_times, self.wake, self._children)
            self._async = EventLoopExecutor(db, threads, self._claimer.run_times, self.wake)
        self._executors = list(dict.fromkeys([self._plain, self._async]))
        #: By id and token, every claim whose outcome is not stored yet.
        self._leased: dict[tuple[int, int], Claim] = {}
        self._writer, self._renewer = Writer(db, self._stored), Renewer(db, heartbeat, self._leased)
        #: The tokens of claims that failed, and may have committed all the same, each with when to stop looking.
        self._unanswered: dict[int, float] = {}
        self._finished = 0
        #: Called once, when the worker stops because it is to be recycled.
        self.on_retire: Callable[[], None] = lambda: None

    def step(self) -> float:
        if self._renewer.ident is None:
            self._heartbeat.join()
            self._renewer.start()
        self._heartbeat.node.short_of_connections = any(executor.refused for executor in self._executors)
        return super().step()

    def poll(self) -> Poll:
        if not self._plain.idle and not any(handler.is_async for handler in registry.handlers.values()):
            return Poll()
        look, before, wanted = self._claimer.look(), self.claimed, False
        for executor in self._executors:
            ready = [(lane, handler) for lane, handler in look.ready if self._executor_for(lane, handler) is executor]
            if ready and executor.idle and (room := self._recycling.room(self._finished + len(self._leased))) > 0:
                wanted = True
                self._claim(executor, partial(self._claimer.claim, ready, look.now, most=room))
        return Poll(self.claimed > before or look.sorted_some, wanted or look.unsorted, look.now, look.next_at)

    def store_outcomes(self) -> None:
        for executor in self._executors:
            if self.stopping or (executor.backlog and monotonic() - executor.filled_at > HAND_BACK_AFTER):
                executor.give_up_waiting()
            while executor.ended:
                self._writer.add(executor.ended.popleft())
        self._writer.flush()
        if not self.stopping and (why := self._recycling.reason(self._finished)):
            logger.info("Worker %d %s. It finishes what it has started, and is replaced.", os.getpid(), why)
            self.stop()
            self.on_retire()

    def renew(self) -> None:
        """The leases have a thread of their own. This is what else is due at each beat."""
        for token, until in list(self._unanswered.items()):
            leases.hand_back_token(self.db, self._heartbeat.node.id, token)
            if monotonic() > until:
                del self._unanswered[token]
        self._children.trim()

    def busy(self) -> bool:
        return bool(self._leased)

    def longest_sleep(self) -> float:
        if self.stopping or any(executor.backlog for executor in self._executors):
            return BATCH_SECONDS
        return writer.RETRY_AFTER if self._writer.blocked else inf

    def stalled(self) -> bool:
        return super().stalled() or self._renewer.stalled()

    def stop(self) -> None:
        self._heartbeat.stop_serving()
        self._renewer.wake()
        super().stop()

    def close(self) -> None:
        for executor in self._executors:
            executor.close()
        self._children.trim(idle_for=0)
        self._renewer.stop()
        if self._renewer.is_alive():
            self._renewer.join()

    def _claim(self, executor: Executor, claim: Callable[..., list[Claim]]) -> None:
        token, lease = leases.new_token(), conf.get().worker_lease.total_seconds()
        start_by = monotonic() + lease / 2
        try:
            claims = claim(idle=executor.idle, width=executor.size, token=token)
        except Exception:
            # Left to be rescued, an at-most-once event would be dead without having run.
            self._unanswered[token], self._renew_at = monotonic() + lease, 0
            raise
        if claims:
            self.claimed += len(claims)
            self._leased.update({(each.id, token): each for each in claims})
            executor.submit([Work(c, h, start_by) for c in claims if (h := registry.handler_for(c.topic))])

    def _stored(self, batch: Sequence[Ended]) -> None:
        for claim, _ in batch:
            del self._leased[claim.id, claim.token]
        self._finished += 0 if batch[0][1].kind == "unstarted" else len(batch)

    def _executor_for(self, lane: Lane, handler: Handler) -> Executor:
        on_the_loop = handler.is_async and not self._children.needed_for(handler, alone=lane.alone)
        return self._async if on_the_loop else self._plain
