"""The supervisor's maintenance thread: when each task is done."""

from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic

from ... import conf
from ...store import Database
from ..processes.heartbeat import Heartbeat, beat_seconds
from ..processes.loop import Loop
from . import declarations, pruning, rescue


class Maintenance(Loop):
    def __init__(
        self, db: Database, heartbeat: Heartbeat, leads: Callable[[], bool], on_rescue: Callable[[], None]
    ) -> None:
        super().__init__(db, "Maintenance")
        self._heartbeat, self._leads, self._on_rescue = heartbeat, leads, on_rescue
        self._dead_workers: deque[str] = deque()
        self._pruning: Iterator[int] | None = None
        self._last_beat = self._prune_at = self._review_at = self._rescue_from = monotonic()
        self._beat_at = 0.0

    def worker_died(self, node_id: str) -> None:
        self._dead_workers.append(node_id)
        self.wake()

    def step(self) -> float:
        self._rescue_dead_workers()
        if monotonic() >= self._beat_at:
            self._beat()
        if self._prune_a_little():
            return 0
        return self._beat_at - monotonic()

    def close(self) -> None:
        self._rescue_dead_workers()
        self._heartbeat.leave()

    def _rescue_dead_workers(self) -> None:
        while self._dead_workers:
            rescue.rescue_worker(self.db, self._dead_workers[0])
            self._dead_workers.popleft()
            self._on_rescue()

    def _beat(self) -> None:
        self._heartbeat.beat()
        now, beat, lease = monotonic(), beat_seconds(), conf.get().worker_lease.total_seconds()
        if now - self._last_beat > max(lease / 2, 2 * beat):
            # We were cut off, and so may the workers have been. Give them a lease's time to renew.
            self._rescue_from = now + lease
        self._last_beat, self._beat_at = now, now + beat
        steady = now >= self._rescue_from
        if steady:
            rescue.rescue_expired(self.db)
        if now >= self._review_at:
            self._review_at = now + 2.5 * beat
            if steady:
                rescue.evict_silent(self.db)
            declarations.review(self.db, self._heartbeat, retire=steady and self._leads())

    def _prune_a_little(self) -> bool:
        """One batch at a time, so that a long prune delays no beat."""
        if self._pruning is None and self._leads() and monotonic() >= self._prune_at:
            self._prune_at = monotonic() + min(max(conf.get().keep_finished.total_seconds() / 4, 1), 60)
            self._pruning = pruning.prune(self.db)
        if self._pruning is not None and next(self._pruning, None) is None:
            self._pruning = None
        return self._pruning is not None
