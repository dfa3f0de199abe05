"""Running plain handlers on threads. A thread also waits for each event that runs in a subprocess."""

import threading
from collections.abc import Callable, Sequence
from time import monotonic

from ....store import Database
from ...errors import NoConnection
from ...processes.connections import RETRY_AFTER
from ...processes.heartbeat import beat_seconds
from ...processes.sessions import Sessions, connect_ahead
from ...processes.thread_pool import ThreadPool
from .. import attempt
from ..claiming.lane import Work
from ..outcomes import UNSTARTED
from .base import Executor
from .subprocesses import Subprocesses


class ThreadExecutor(Executor):
    def __init__(self, db: Database, size: int, wake: Callable[[], None], children: Subprocesses) -> None:
        super().__init__(db, size, wake)
        self._children, self._closed = children, threading.Event()
        self._threads = ThreadPool("handler", self._serve, size)

    def close(self) -> None:
        self._closed.set()
        self._threads.close(timeout=0 if self.load else 1)

    def _start(self, batch: Sequence[Work]) -> None:
        self._threads.submit(batch)

    def _withdraw(self) -> list[Work]:
        return self._threads.withdraw()

    def _serve(self, work: Work, sessions: Sessions) -> None:
        if (started := monotonic()) > work.start_by:
            self._end(work, UNSTARTED)
            return
        claims, handler = work.claims, work.handler
        in_a_child = self._children.needed_for(handler, alone=work.claim.alone)
        try:
            if in_a_child:
                outcome = self._children.run(claims, handler, work)
            else:
                outcome, _ = attempt.run(self.db, claims, handler, sessions.guard, work, work.start_by)
            if outcome.kind != "done":
                sessions.clean()  # after log handlers and signal receivers
        except BaseException:
            self._broke(work)
            return
        if outcome.refused_by is None:
            self._end(work, outcome, None if outcome is UNSTARTED else monotonic() - started)
            return
        with self._out_of_service(work, outcome):
            self._closed.wait(beat_seconds() if in_a_child else RETRY_AFTER)
            # Until it has a connection, this thread would only start events and give them up.
            while not (in_a_child or _connects(outcome.refused_by) or self._closed.wait(RETRY_AFTER)):
                pass


def _connects(alias: str) -> bool:
    try:
        connect_ahead(alias)
    except NoConnection:
        return False
    return True
