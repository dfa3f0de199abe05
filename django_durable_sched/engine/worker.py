"""A worker's loop: store outcomes, renew leases, claim more. Handlers run in its pools, so none can hold it up."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic

from .. import conf, registry
from ..models import Node
from ..registry import Handler
from ..store import Database, leases
from ..store.leases import Claim
from ..store.ready import Lane
from . import node
from .isolation import Isolates
from .loop import Loop
from .picker import BATCH_SECONDS, Picker
from .pool import Pool, Work
from .tasks import TaskPool
from .threads import ThreadPool

logger = logging.getLogger(__name__)

# A batch that has not all started by then was slower than expected. Another worker may be idle.
HAND_BACK_AFTER = 5 * BATCH_SECONDS
# Tries at events that are ready, but held by others, before a worker that is not to stay concludes that it is done.
_LAST_TRIES = 6


class Worker(Loop):
    def __init__(
        self, db: Database, node_id: str, queues: Sequence[str], threads: int, *, isolate: bool = True
    ) -> None:
        super().__init__(db, "The worker")
        self._presence = node.Presence(db, node_id, Node.Role.WORKER, queues)
        self._picker = Picker(db, self._presence)
        self._isolates = Isolates(db, node_id) if isolate else None
        self._threads = ThreadPool(db, threads, self._picker.pace, self.wake, self._isolates)
        self._tasks = TaskPool(db, threads, self._picker.pace, self.wake)
        self._pools: list[Pool] = [self._threads, self._tasks]
        self._beat_at = 0.0
        self._misses = 0
        #: Set it to have the worker stop as soon as nothing is ready or running.
        self.stop_when_idle = False

    def step(self) -> float:
        self._store_outcomes()
        if monotonic() >= self._beat_at:
            self._beat()
        delay = BATCH_SECONDS if self.stopping else self._claim()
        if any(pool.backlog for pool in self._pools):
            delay = min(delay, BATCH_SECONDS)
        return min(delay, self._beat_at - monotonic())

    def stop(self) -> None:
        self._presence.stop_serving()
        self._beat_at = 0
        super().stop()

    def finished(self) -> bool:
        return self.stopping and not self._busy()

    def close(self) -> None:
        for pool in self._pools:
            pool.close()
        if self._isolates:
            self._isolates.trim(idle_for=0)
        self._presence.leave()

    def _busy(self) -> bool:
        return any(pool.held or pool.succeeded or pool.unstarted for pool in self._pools)

    def _store_outcomes(self) -> None:
        for pool in self._pools:
            if self.stopping or (pool.backlog and monotonic() - pool.filled_at > HAND_BACK_AFTER):
                pool.give_up_waiting()
            _flush(pool.succeeded, self._acknowledge)
            _flush(pool.unstarted, lambda claims: leases.hand_back(self.db, claims))

    def _acknowledge(self, claims: list[Claim]) -> None:
        if late := len(claims) - leases.acknowledge(self.db, claims):
            logger.warning("%d event(s) finished after losing their lease, and may run again", late)
        logger.debug("Finished %d event(s)", len(claims))

    def _beat(self) -> None:
        beat_at = monotonic() + node.beat_seconds()
        if held := [claim for pool in self._pools for claim in pool.held.copy().values()]:
            leases.renew(self.db, held, conf.get().worker_lease)
        self._presence.beat()
        self._beat_at = beat_at
        if self._isolates:
            self._isolates.trim()

    def _claim(self) -> float:
        """Fill the pools that have room, and return how long there is no point in looking again."""
        poll = conf.get().poll_interval.total_seconds()
        # Asked first: an event that ends during the look may have published another, or made way for one.
        was_busy = self._busy()
        if not self._threads.idle and not any(handler.is_async for handler in registry.handlers.values()):
            return poll
        look = self._picker.look()
        wanted = claimed = False
        for pool in self._pools:
            ready = [(lane, handler) for lane, handler in look.ready if self._pool_for(lane, handler) is pool]
            if ready and pool.idle:
                wanted = True
                start_by = monotonic() + conf.get().worker_lease.total_seconds() / 2
                claims = self._picker.claim(ready, look.now, idle=pool.idle, width=pool.size)
                claimed |= self._submit(pool, claims, start_by)
        progress = claimed or look.sorted_some
        self._misses = self._misses + 1 if (wanted or look.unsorted) and not progress else 0
        if progress:
            return 0
        if self.stop_when_idle and not was_busy and not 0 < self._misses < _LAST_TRIES:
            self.stop()
        if self._misses:
            # Others hold what is ready. They may be done in a moment, but do not spin on them.
            poll = min(poll, 0.002 * 2 ** min(self._misses, 16))
        return min(poll, (look.next_at - look.now).total_seconds()) if look.next_at else poll

    def _pool_for(self, lane: Lane, handler: Handler) -> Pool:
        isolated = self._isolates and (lane.alone or handler.timeout)
        return self._tasks if handler.is_async and not isolated else self._threads

    def _submit(self, pool: Pool, claims: list[Claim], start_by: float) -> bool:
        if claims:
            pool.submit(
                Work(claim, handler, start_by) for claim in claims if (handler := registry.handler_for(claim.topic))
            )
        return bool(claims)


def _flush(claims: deque[Claim], write: Callable[[list[Claim]], None]) -> None:
    """Write the claims, and forget them only then: if the database is away, they are kept for the next step."""
    if batch := list(claims.copy()):
        write(batch)
        for _ in batch:
            claims.popleft()
