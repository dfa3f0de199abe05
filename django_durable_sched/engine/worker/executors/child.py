"""The subprocess's own side: run the events that the worker sends, one at a time, on the main thread."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from time import sleep
from typing import NamedTuple

from ...._core import registry, tracebacks
from ....outbox._event import Event, running
from ....outbox.control import Control, Progress
from ....store import Database, database
from ....store.queue.claim import Claim
from ....store.queue.leases import Kept
from ...errors import CancelledBySignal, TimedOut
from ...processes import connections
from ...processes.recycling import Recycling
from ...processes.sessions import IDLE_AFTER, Sessions, clean_context
from .. import attempt, repeats
from ..controls import PROGRESS_EVERY
from ..outcomes import Outcome

#: They tell the handler that its time is up, and that its event is cancelled. Windows has none to send.
TIME_IS_UP: signal.Signals | None = getattr(signal, "SIGUSR1", None)
CANCEL: signal.Signals | None = getattr(signal, "SIGUSR2", None)
_PR_SET_PDEATHSIG = 1
# A process whose handler was interrupted may be in any state, and runs no other.
_interrupted: list[Event] = []


class Answer(NamedTuple):
    outcome: Outcome
    #: If the handler's time was up: its traceback.
    interrupted_at: str | None
    #: The process now exits.
    last: bool
    #: If its time was up: what it leaves.
    kept: Kept | None = None


class _Line(Control):
    """Progress is sent by a thread of its own, since a signal could stop the handler half way through a message."""

    has_the_process = True

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._sending, self._reported = pipe, threading.Lock(), threading.Event()
        self._progress: Progress | None = None
        threading.Thread(target=self._pass_on, daemon=True).start()

    def report(self, progress: Progress) -> None:
        if database().is_upset_by_writers():
            return
        self._progress = progress
        if not self._reported.is_set():
            self._reported.set()

    def answer(self, answer: Answer) -> None:
        with self._sending:
            self._progress = None
            self._pipe.send(answer)

    def _pass_on(self) -> None:
        with suppress(OSError):
            while self._reported.wait():
                self._reported.clear()
                with self._sending:
                    if self._progress:
                        self._pipe.send(self._progress)
                sleep(PROGRESS_EVERY / 2)


def serve(pipe: Connection, child_id: str, recycling: Recycling) -> None:
    _die_with_parent()
    db = database()
    connections.dedicate(db, child_id)
    sessions, context, count, last = Sessions(), clean_context(), 0, False
    line = _Line(pipe)
    _heed_signals()
    with suppress(EOFError, BrokenPipeError):
        pipe.send("ready")
        while not last:
            if not pipe.poll(IDLE_AFTER):
                repeats.flush(everything=True)
                sessions.release()
            answer, count = context.copy().run(_run, db, sessions, line, pipe.recv()), count + 1
            last = answer.last or bool(recycling.reason(count))
            repeats.flush(everything=last)
            for flush in registry.flushers:
                flush()
            line.answer(answer._replace(last=last))


def _run(db: Database, sessions: Sessions, control: Control, claims: Sequence[Claim]) -> Answer:
    handler = registry.handler_for(claims[0].topic)
    assert handler, f"no handler for {claims[0].topic!r}: it must be registered when Django starts"
    _heed_signals()  # again, in case the last handler took them for itself
    sessions.check_before_use()
    outcome, error = attempt.run(db, claims, handler, sessions.guard, control)
    sessions.clean()
    sys.stdout.flush()
    trace = (
        tracebacks.describe(error)["traceback"] if error and any(event._interrupted for event in _interrupted) else None
    )
    return Answer(
        outcome, trace, last=handler.own_process or bool(_interrupted), kept=_interrupted[0]._kept() if trace else None
    )


def _heed_signals() -> None:
    for number in filter(None, (TIME_IS_UP, CANCEL)):
        signal.signal(number, _interrupt)


def _interrupt(number: int, frame: object) -> None:
    # Only the handler is interrupted, and only once. The worker repeats the signal, in case it came a moment early.
    if (event := running.get()) is None or _interrupted:
        return
    _interrupted.append(event)
    if number == CANCEL:  # unlike a timeout, this leaves the event done if its handler still returns
        event._control.cancelled = True
    else:
        event._interrupted = TimedOut("the handler's time is up")
    if task := event._task:
        task.get_loop().call_soon_threadsafe(event._cancel_task if number == CANCEL else task.cancel)
    else:
        raise event._interrupted or CancelledBySignal(f"event {event.id} was cancelled")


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
