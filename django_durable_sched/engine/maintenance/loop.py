"""The supervisor's maintenance thread: when each task is done. One that fails stops no other."""

from collections import deque
from collections.abc import Callable, Iterator
from time import monotonic

from ... import conf
from ...jobs._reaim import aim_again
from ...store import Database, events, ordering, waking
from ..processes.backoff import Backoff
from ..processes.heartbeat import Heartbeat, beat_seconds
from ..processes.loop import Loop
from . import declarations, pruning, rescue

# A prune goes on from where the last one ended. After this many, it looks again at the rows that those had to leave.
_PRUNES_BETWEEN_FULL_ONES = 30


class Maintenance(Loop):
    STATEMENT_LIMIT = 300.0

    def __init__(
        self, db: Database, heartbeat: Heartbeat, leads: Callable[[], bool], on_rescue: Callable[[], None]
    ) -> None:
        super().__init__(db, "Maintenance")
        self._heartbeat, self._leads, self._on_rescue = heartbeat, leads, on_rescue
        self._ended_workers: deque[tuple[str, bool]] = deque()
        self._backoffs: dict[str, Backoff] = {}
        self._batches: deque[Iterator[int]] = deque()
        self._progress: pruning.Progress = {}
        self._prune_count = 0
        self._next_line, self._next_gather = ("", ""), 0
        self._last_beat = self._prune_at = self._review_at = self._rescue_from = monotonic()
        self._beat_at = 0.0

    def worker_ended(self, node_id: str, *, stopped: bool) -> None:
        self._ended_workers.append((node_id, stopped))
        self.wake()

    def step(self) -> float:
        if monotonic() >= self._beat_at:
            self._beat()
        if self._ended_workers:
            self._try("Rescue", self._rescue_ended_workers)
        if not self._batches and self._leads() and monotonic() >= self._prune_at:
            self._prune_at = monotonic() + min(max(conf.get().keep_finished.total_seconds() / 4, 1), 60)
            self._try("Pruning", self._plan_prunes)
        if self._batches:
            self._try("Pruning", self._do_a_batch)  # one at a time, so that a long prune delays no beat
        return 0 if self._batches else self._beat_at - monotonic()

    def close(self) -> None:
        self._rescue_ended_workers()
        self._heartbeat.leave()

    def _try(self, name: str, task: Callable[[], object]) -> None:
        self._backoffs.setdefault(name, Backoff(self.db, name)).run(task)

    def _beat(self) -> None:
        self._heartbeat.beat()
        now, beat, lease = monotonic(), beat_seconds(), conf.get().worker_lease.total_seconds()
        if now - self._last_beat > max(lease / 2, 2 * beat):
            # We were cut off, and so may the workers have been. Give them a lease's time to renew.
            self._rescue_from = now + lease
        self._last_beat, self._beat_at = now, now + beat
        steady = now >= self._rescue_from
        if steady:
            self._try("Rescue", lambda: rescue.rescue_expired(self.db))
        if self._leads():
            self._try("Expiry", self._expire)
        if now >= self._review_at:
            self._review_at = now + 2.5 * beat
            if steady:
                self._try("Eviction", lambda: rescue.evict_silent(self.db))
            retire = steady and self._leads()
            self._try("Syncing declared jobs", lambda: declarations.review(self.db, self._heartbeat, retire=retire))
            if self._leads():
                self._try("Checking ordering keys", self._check_lines)
                self._try("Checking gathers", self._check_gathers)

    def _rescue_ended_workers(self) -> None:
        while self._ended_workers:
            node_id, stopped = self._ended_workers[0]
            rescue.rescue_worker(self.db, node_id, stopped=stopped)
            self._ended_workers.popleft()
            self._on_rescue()

    def _expire(self) -> None:
        """Workers do this as they look for work, but there may be none, or none with a free thread."""
        if events.any_expired(self.db):
            self._batches.appendleft(iter(lambda: events.expire(self.db), 0))

    def _check_lines(self) -> None:
        self._next_line = ordering.mark_leaderless(self.db, self._next_line) or ("", "")

    def _check_gathers(self) -> None:
        self._next_gather = waking.mark_childless(self.db, self._next_gather) or 0

    def _plan_prunes(self) -> None:
        full = self._prune_count % _PRUNES_BETWEEN_FULL_ONES == 0
        if not self._prune_count:  # this node leads for the first time, and may have come with newer holiday data
            self._batches.append(aim_again(self.db))
        self._prune_count += 1
        self._batches.extend(pruning.due(self.db, self._progress, full=full))

    def _do_a_batch(self) -> None:
        # A task that raises is dropped, until its next turn.
        task = self._batches.popleft()
        if next(task, None) is not None:
            self._batches.appendleft(task)
