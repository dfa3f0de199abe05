"""Running an event in a process of its own, which can be killed, or can crash, and take no other event with it.

A thread cannot be stopped from outside, so this is what makes a `timeout` real. It is also how the event that killed
a worker is told from those that were claimed beside it. The processes are kept and used again.
"""

import ctypes
import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from time import monotonic, sleep

from .... import registry
from ....registry import Handler
from ....store import Database, database, leases
from ....store.leases import Claim
from ...errors import HandlerStopped
from ...processes import connections, spawn
from ...processes.backoff import persistently
from ...processes.heartbeat import beat_seconds, new_id
from ...processes.sessions import IDLE_AFTER, Sessions, clean_context
from .. import attempt, outcomes

logger = logging.getLogger(__name__)

IDLE_SECONDS = 300
_STARTING_AT_ONCE = 2
_PR_SET_PDEATHSIG = 1


class _Child:
    def __init__(self, worker_id: str) -> None:
        # It starts with the worker's id, so that evicting the worker ends these sessions too.
        self.id = f"{worker_id}:{new_id()}"
        self._pipe, theirs = multiprocessing.Pipe()
        self.process = spawn.start(f"{__name__}.serve", theirs, self.id)
        theirs.close()
        self.started = False
        with suppress(EOFError, OSError):
            self.started = self._pipe.recv() == "ready"  # setting up Django does not count towards a handler's time
        self.used_at = monotonic()

    def run(self, claim: Claim, timeout: float | None) -> str | None:
        """Have it run an event and store the outcome. If it does not, return why."""
        with suppress(EOFError, OSError):
            self._pipe.send(claim)
            if not self._answers_within(timeout or math.inf):
                return f"timed out after {timeout:g} s, and was stopped"
            if self._pipe.poll():
                self._pipe.recv()
                self.used_at = monotonic()
                return None
        self.process.join(timeout=1)
        return f"its process {spawn.how_it_ended(self.process)}"

    def _answers_within(self, seconds: float) -> bool:
        deadline = monotonic() + seconds
        # A day at a time: the system's own wait overflows at 25.
        while (left := deadline - monotonic()) > 0:
            if wait([self._pipe, self.process.sentinel], min(left, 86_400)):
                return True
        return False

    def kill(self) -> None:
        if sys.platform != "win32" and self.process.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)  # and whatever the handler started
        self.process.kill()
        self.process.join()
        self._pipe.close()


class Subprocesses:
    def __init__(self, db: Database, worker_id: str, *, enabled: bool) -> None:
        self._db, self._worker_id, self._enabled = db, worker_id, enabled
        self._idle: deque[_Child] = deque()
        self._starting = 0
        self._changed = threading.Condition()

    def needed_for(self, handler: Handler, *, alone: bool) -> bool:
        return self._enabled and bool(alone or handler.timeout)

    def run(self, claim: Claim, handler: Handler) -> None:
        db, child = self._db, self._take()
        if not child.started:
            # The code on disk may be half deployed. That is no fault of the event's, which has not run.
            logger.error("A process for event %d could not start. It will be tried again.", claim.id)
            child.kill()
            sleep(beat_seconds())
            persistently(db, lambda: leases.hand_back(db, [claim]))
            return
        if (why := child.run(claim, handler.timeout.total_seconds() if handler.timeout else None)) is None:
            with self._changed:
                self._idle.append(child)
                self._changed.notify()
            return
        child.kill()
        # The server would go on with a slow statement, and keep its locks, without noticing that its client is gone.
        persistently(db, lambda: db.evict(child.id))
        outcomes.store(db, handler, attempt.event_of(db, claim), HandlerStopped(why))

    def trim(self, idle_for: float = IDLE_SECONDS) -> None:
        """End the processes that have not been needed for a while."""
        with self._changed:
            while self._idle and monotonic() - self._idle[0].used_at >= idle_for:
                self._idle.popleft().kill()

    def _take(self) -> _Child:
        # Only a few start at once. If handlers are quick, the first to be ready serves the threads that are waiting.
        with self._changed:
            while self._idle or self._starting >= _STARTING_AT_ONCE:
                if not self._idle:
                    self._changed.wait()
                elif (child := self._idle.pop()).process.is_alive():
                    return child
            self._starting += 1
        try:
            return _Child(self._worker_id)
        finally:
            with self._changed:
                self._starting -= 1
                self._changed.notify()


def serve(pipe: Connection, child_id: str) -> None:
    """The child's side."""
    _die_with_parent()
    db = database()
    connections.dedicate(db, child_id)
    sessions, context = Sessions(), clean_context()
    with suppress(EOFError, BrokenPipeError):
        while True:
            pipe.send("ready")
            if not pipe.poll(IDLE_AFTER):
                sessions.release()
            context.copy().run(_run, db, sessions, pipe.recv())


def _run(db: Database, sessions: Sessions, claim: Claim) -> None:
    handler = registry.handler_for(claim.topic)
    assert handler, f"no handler for {claim.topic!r}: it must be registered when Django starts"
    sessions.check_before_use()
    if attempt.run(db, claim, handler, sessions.guard).unacknowledged:
        outcomes.store(db, handler, attempt.event_of(db, claim), None)
    sessions.clean()
    sys.stdout.flush()


def _die_with_parent() -> None:
    """Once the worker is gone, nobody renews the lease, and the event is about to be run elsewhere."""
    if sys.platform != "win32":
        os.setpgid(0, 0)
    if sys.platform == "linux":
        # Unlike the thread below, this also stops a handler that never lets go of the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    parent = multiprocessing.parent_process()
    assert parent

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
