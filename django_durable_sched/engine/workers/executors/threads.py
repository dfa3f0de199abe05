"""Running plain handlers on threads. A thread also waits for each event that runs in a subprocess."""

from collections.abc import Callable, Sequence
from time import monotonic

from ....store import Database
from ...processes.sessions import Sessions
from ...processes.thread_pool import ThreadPool
from .. import attempt
from .base import Executor, Work
from .subprocesses import Subprocesses


class ThreadExecutor(Executor):
    def __init__(
        self, db: Database, size: int, run_times: dict[str, float], on_room: Callable[[], None], children: Subprocesses
    ) -> None:
        super().__init__(db, size, run_times, on_room)
        self._children = children
        self._threads = ThreadPool("handler", self._serve, size)

    def close(self) -> None:
        self._threads.close(timeout=0 if self.held else 1)

    def _start(self, batch: Sequence[Work]) -> None:
        self._threads.submit(batch)

    def _withdraw(self) -> list[Work]:
        return self._threads.withdraw()

    def _serve(self, work: Work, sessions: Sessions) -> None:
        if (started := monotonic()) > work.start_by:
            self._let_go(work, self.unstarted)
            return
        try:
            unacknowledged = self._run(work, sessions)
        except BaseException:
            self._broke(work)
        else:
            self._ran(work, started, unacknowledged=unacknowledged)

    def _run(self, work: Work, sessions: Sessions) -> bool:
        if self._children.needed_for(work.handler, alone=work.claim.alone):
            self._children.run(work.claim, work.handler)
        elif attempt.run(self.db, work.claim, work.handler, sessions.guard).unacknowledged:
            return True
        sessions.clean()  # after the signals' receivers
        return False
