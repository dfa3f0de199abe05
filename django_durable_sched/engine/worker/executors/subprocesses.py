"""Running an event in a process of its own, which can be killed, or can crash, and take no other event with it.

A thread cannot be stopped from outside, so this is what makes a `timeout` real. It is also how the event that killed
a worker is told from those that were claimed beside it. The processes are used again, except with `own_process`.
"""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from multiprocessing.connection import wait
from time import monotonic, sleep

from ...._core.registry import Handler
from ....outbox._event import Event
from ....outbox.control import Control
from ....outbox.output import Tail
from ....store import Database
from ....store.dialects.base import to_time
from ....store.queue.claim import Claim
from ...errors import HandlerStopped
from ...processes import spawn
from ...processes.backoff import persistently
from ...processes.heartbeat import beat_seconds, new_id
from ...processes.recycling import Recycling
from .. import attempt, batches
from ..outcomes import UNSTARTED, Outcome
from . import child
from .child import Answer

logger = logging.getLogger(__name__)

IDLE_SECONDS = 300
#: The time that a handler has for its `finally`, before its process is killed.
LAST_WORDS_SECONDS = 5.0
_STARTING_AT_ONCE = 2
_LOOK_EVERY = 0.1


class _Child:
    def __init__(self, worker_id: str, recycling: Recycling) -> None:
        # It starts with the worker's id, so that evicting the worker ends these sessions too.
        self.id = f"{worker_id}:{new_id()}"
        self._pipe, theirs = multiprocessing.Pipe()
        self.process = spawn.start(f"{child.__name__}.serve", theirs, self.id, recycling)
        theirs.close()
        self.started = self.interrupted = self.timed_out = False
        with suppress(EOFError, OSError):
            self.started = self._pipe.recv() == "ready"  # setting up Django does not count towards a handler's time
        self.used_at = monotonic()

    def run(self, claims: Sequence[Claim], handler: Handler, control: Control) -> Answer | None:
        """None: it crashed, or did not heed its timeout or cancellation."""
        deadline = monotonic() + (handler.timeout.total_seconds() if handler.timeout else inf)
        with suppress(EOFError, OSError):
            self._pipe.send(claims)
            while (answer := self._listen(control, min(deadline, monotonic() + _LOOK_EVERY))) is None:
                if control.cancelled or monotonic() >= deadline:
                    answer = self._interrupt(control)
                    break
            self.used_at = monotonic()
            if answer and answer.last and not self.interrupted:
                # As under cron, the run is over when the process is: it may hold a lock until then.
                self._wait_for_exit(deadline if handler.own_process else self.used_at + 1, control)
            return answer
        self.process.join(timeout=0 if self.timed_out else 1)
        return None

    def _listen(self, control: Control, until: float) -> Answer | None:
        """Pass its progress on until it answers. Raise `EOFError` if it has ended."""
        while (left := until - monotonic()) > 0:
            wait([self._pipe, self.process.sentinel], left)
            # We also ask, because whatever the handler has started inherits the sentinel, and may keep it open.
            alive = self.process.is_alive()
            while self._pipe.poll():
                if isinstance(said := self._pipe.recv(), Answer):
                    return said
                control.report(said)
            if not alive:
                raise EOFError
        return None

    def _wait_for_exit(self, deadline: float, control: Control) -> None:
        while (left := deadline - monotonic()) > 0 and self.process.is_alive() and not control.cancelled:
            wait([self.process.sentinel], min(left, _LOOK_EVERY))

    def _interrupt(self, control: Control) -> Answer | None:
        self.interrupted, self.timed_out = True, not control.cancelled
        number, deadline = child.TIME_IS_UP if self.timed_out else child.CANCEL, monotonic() + LAST_WORDS_SECONDS
        while number and self.process.pid and monotonic() < deadline:
            os.kill(self.process.pid, number)
            if answer := self._listen(control, min(deadline, monotonic() + _LOOK_EVERY)):
                return answer
        return None

    def kill(self, *, and_its_own: bool = True) -> None:
        if and_its_own and sys.platform != "win32" and self.process.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        self._pipe.close()


class Subprocesses:
    def __init__(self, db: Database, worker_id: str, recycling: Recycling, *, enabled: bool) -> None:
        self._db, self._worker_id, self._recycling, self._enabled = db, worker_id, recycling, enabled
        self._idle: deque[_Child] = deque()
        self._starting = 0
        self._changed = threading.Condition()

    def needed_for(self, handler: Handler, *, alone: bool) -> bool:
        return self._enabled and bool(alone or handler.timeout or handler.own_process)

    def run(self, claims: Sequence[Claim], handler: Handler, control: Control) -> Outcome:
        process = self._take(new=handler.own_process)
        if not process.started:
            # The code on disk may be half deployed. That is no fault of the event's, which has not run.
            logger.error("A process for event %d could not start. It will be tried again.", claims[0].id)
            process.kill()
            sleep(beat_seconds())
            return UNSTARTED
        # Either may have happened while the process started.
        expiry = min((to_time(claim.expires_at) for claim in claims if claim.expires_at), default=None)
        if control.cancelled or (expiry and expiry <= persistently(self._db, self._db.now)):
            answer: Answer | None = Answer(UNSTARTED, None, last=False)
        else:
            answer = process.run(claims, handler, control)
        if answer is None or answer.interrupted_at:
            return self._stopped(process, claims, handler, control, answer)
        if answer.last or process.interrupted:
            process.kill(and_its_own=control.cancelled and answer.outcome.kind == "failed")
        else:
            with self._changed:
                self._idle.append(process)
                self._changed.notify_all()
        return answer.outcome

    def trim(self, idle_for: float = IDLE_SECONDS) -> None:
        """End the processes that have not been needed for a while."""
        with self._changed:
            while self._idle and monotonic() - self._idle[0].used_at >= idle_for:
                self._idle.popleft().kill()

    def _stopped(
        self, process: _Child, claims: Sequence[Claim], handler: Handler, control: Control, answer: Answer | None
    ) -> Outcome:
        db = self._db
        if process.timed_out and handler.timeout:
            error = HandlerStopped(f"timed out after {handler.timeout.total_seconds():g} s, and was stopped")
        elif process.interrupted and process.process.is_alive():
            error = HandlerStopped("it went on after it was cancelled, and was killed")
        else:
            error = HandlerStopped(f"its process {spawn.how_it_ended(process.process)}")
        if answer:
            error.__cause__ = HandlerStopped(f"in its process:\n{answer.interrupted_at}")
        process.kill()
        # The server would go on with a slow statement, and keep its locks, without noticing that its client is gone.
        persistently(db, lambda: db.evict(process.id))
        if len(claims) > 1:  # it will be split, so no payload is needed
            event = batches.joined([Event(claim, None, control=control) for claim in claims])
        else:
            event = attempt.event_of(db, claims[0], control=control)
        if answer and answer.kept:
            event._progress, event._output = (
                answer.kept.progress,
                None if answer.kept.output is None else Tail(answer.kept.output),
            )
        return attempt.conclude(db, handler, event, error)

    def _take(self, *, new: bool) -> _Child:
        # Only a few start at once. If handlers are quick, the first to be ready serves the threads that are waiting.
        with self._changed:
            while (self._idle and not new) or self._starting >= _STARTING_AT_ONCE:
                if new or not self._idle:
                    self._changed.wait()
                elif (process := self._idle.pop()).process.is_alive():
                    return process
                else:
                    process.kill(and_its_own=False)  # closes its pipe
            self._starting += 1
        try:
            return _Child(self._worker_id, self._recycling)
        finally:
            with self._changed:
                self._starting -= 1
                self._changed.notify_all()
