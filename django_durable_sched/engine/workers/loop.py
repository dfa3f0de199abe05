"""A worker's loop: store outcomes, renew leases, claim more. Handlers run in its executors."""

import logging
from collections import deque
from collections.abc import Callable
from math import inf
from time import monotonic

from ... import conf, registry
from ...registry import Handler
from ...store import Database, leases
from ...store.leases import Claim
from ...store.ready import Lane
from ..processes.consumer import Consumer, Poll
from ..processes.heartbeat import Heartbeat
from .claiming import BATCH_SECONDS, Claimer
from .executors.base import Executor, Work
from .executors.event_loop import EventLoopExecutor
from .executors.subprocesses import Subprocesses
from .executors.threads import ThreadExecutor

logger = logging.getLogger(__name__)

# A batch that has not all started by then was slower than expected. Another worker may be idle.
HAND_BACK_AFTER = 5 * BATCH_SECONDS


class Worker(Consumer):
    """`threads` is their number, or one executor to use for every handler."""

    def __init__(self, db: Database, heartbeat: Heartbeat, threads: int | Executor, *, spawns: bool = False) -> None:
        super().__init__(db, "The worker")
        self._heartbeat, self._claimer = heartbeat, Claimer(db, heartbeat)
        self._children = Subprocesses(db, heartbeat.node.id, enabled=spawns)
        if isinstance(threads, Executor):
            self._plain = self._async = threads
        else:
            self._plain = ThreadExecutor(db, threads, self._claimer.run_times, self.wake, self._children)
            self._async = EventLoopExecutor(db, threads, self._claimer.run_times, self.wake)
        self._executors = list(dict.fromkeys([self._plain, self._async]))

    def poll(self) -> Poll:
        if not self._plain.idle and not any(handler.is_async for handler in registry.handlers.values()):
            return Poll()
        look, before, wanted = self._claimer.look(), self.claimed, False
        for executor in self._executors:
            ready = [(lane, handler) for lane, handler in look.ready if self._executor_for(lane, handler) is executor]
            if ready and executor.idle:
                wanted = True
                start_by = monotonic() + conf.get().worker_lease.total_seconds() / 2
                if claims := self._claimer.claim(ready, look.now, idle=executor.idle, width=executor.size):
                    self.claimed += len(claims)
                    executor.submit([Work(c, h, start_by) for c in claims if (h := registry.handler_for(c.topic))])
        return Poll(self.claimed > before or look.sorted_some, wanted or look.unsorted, look.now, look.next_at)

    def store_outcomes(self) -> None:
        for executor in self._executors:
            if self.stopping or (executor.backlog and monotonic() - executor.filled_at > HAND_BACK_AFTER):
                executor.give_up_waiting()
            _flush(executor.succeeded, self._acknowledge)
            _flush(executor.unstarted, lambda claims: leases.hand_back(self.db, claims))

    def renew(self) -> None:
        if held := [claim for executor in self._executors for claim in executor.held.copy().values()]:
            leases.renew(self.db, held, conf.get().worker_lease)
        self._heartbeat.beat()
        self._children.trim()

    def busy(self) -> bool:
        return any(executor.held or executor.succeeded or executor.unstarted for executor in self._executors)

    def longest_sleep(self) -> float:
        return BATCH_SECONDS if self.stopping or any(executor.backlog for executor in self._executors) else inf

    def stop(self) -> None:
        self._heartbeat.stop_serving()
        self._renew_at = 0
        super().stop()

    def close(self) -> None:
        for executor in self._executors:
            executor.close()
        self._children.trim(idle_for=0)
        self._heartbeat.leave()

    def _acknowledge(self, claims: list[Claim]) -> None:
        if late := len(claims) - leases.acknowledge(self.db, claims):
            logger.warning("%d event(s) finished after losing their lease, and may run again", late)
        logger.debug("Finished %d event(s)", len(claims))

    def _executor_for(self, lane: Lane, handler: Handler) -> Executor:
        on_the_loop = handler.is_async and not self._children.needed_for(handler, alone=lane.alone)
        return self._async if on_the_loop else self._plain


def _flush(claims: deque[Claim], write: Callable[[list[Claim]], None]) -> None:
    """Write the claims, and forget them only then: if the database is away, they are kept for the next step."""
    if batch := list(claims.copy()):
        write(batch)
        for _ in batch:
            claims.popleft()
