"""`--processes auto`: how many workers the supervisor should have."""

from collections.abc import Callable, Sequence
from math import inf
from time import monotonic

from ..store import Database, fleet
from .processes.heartbeat import beat_seconds
from .processes.options import Options
from .worker_process import WorkerProcess

# A worker's word that work waits for a thread holds for this many seconds.
_FRESH = 1.5


class Autoscaler:
    """`in_background` calls a function on a thread that may wait for the database. `wake` has `step` called soon."""

    def __init__(
        self,
        db: Database,
        options: Options,
        in_background: Callable[[Callable[[], None]], None],
        wake: Callable[[], None],
    ) -> None:
        self._db, self._options, self._in_background, self._wake = db, options, in_background, wake
        self.wanted = options.processes
        self._backlog_at, self._ask_at, self._has_room = -inf, 0.0, False

    def step(self, workers: Sequence[WorkerProcess]) -> None:
        """`workers` are those that are serving."""
        now, options = monotonic(), self._options
        self._backlog_at = max([self._backlog_at, *(worker.backlog_at for worker in workers)])
        has_room, self._has_room = self._has_room, False
        if now - self._backlog_at > 6 * beat_seconds():  # 30 s by default
            # One at a time, and none is replaced. Any that is still needed soon reports a backlog.
            self.wanted = options.processes
            if len(workers) > self.wanted and now >= self._ask_at:
                self._ask_at = now + 1
                workers[int(now) % len(workers)].retire_if_idle()
        elif self.wanted <= len(workers) < options.most_processes and all(now - w.backlog_at < _FRESH for w in workers):
            if has_room:
                self.wanted, self._ask_at = len(workers) + 1, 0
            elif now >= self._ask_at:
                self._ask_at = now + beat_seconds()
                self._in_background(self._ask_for_room)

    def _ask_for_room(self) -> None:
        capacity, more = fleet.capacity(self._db), self._options.worker_connections
        self._has_room = capacity is None or capacity.has_room_for(more)
        self._wake()
