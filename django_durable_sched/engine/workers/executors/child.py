"""The subprocess's own side: run the events that the worker sends, one at a time, on the main thread."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from typing import NamedTuple

from .... import registry, tracebacks
from ....outbox._event import Event, running
from ....registry import Handler
from ....store import Database, database
from ....store.leases import Claim
from ...errors import TimedOut
from ...processes import connections
from ...processes.recycling import Recycling
from ...processes.sessions import IDLE_AFTER, Sessions, clean_context
from .. import attempt
from ..outcomes import Outcome

#: Tells the handler that its time is up. Windows has none to send.
TIME_IS_UP: signal.Signals | None = getattr(signal, "SIGUSR1", None)
_PR_SET_PDEATHSIG = 1
# A process whose handler was interrupted may be in any state, and runs no other.
_interrupted: list[Event] = []


class Answer(NamedTuple):
    outcome: Outcome
    #: If the handler was interrupted: its traceback.
    interrupted_at: str | None
    #: The process now exits.
    last: bool


def serve(pipe: Connection, child_id: str, recycling: Recycling) -> None:
    _die_with_parent()
    db = database()
    connections.dedicate(db, child_id)
    sessions, context, count, last = Sessions(), clean_context(), 0, False
    _heed_timeouts()
    with suppress(EOFError, BrokenPipeError):
        pipe.send("ready")
        while not last:
            if not pipe.poll(IDLE_AFTER):
                sessions.release()
            answer, count = context.copy().run(_run, db, sessions, pipe.recv()), count + 1
            last = answer.last or bool(recycling.reason(count))
            pipe.send(answer._replace(last=last))


def _run(db: Database, sessions: Sessions, claim: Claim) -> Answer:
    handler = registry.handler_for(claim.topic)
    assert handler, f"no handler for {claim.topic!r}: it must be registered when Django starts"
    if handler.own_process and handler.is_async:
        handler = replace(handler, function=partial(_on_this_thread, handler), is_async=False)
    _heed_timeouts()  # again, in case the last handler took the signal for itself
    sessions.check_before_use()
    outcome, error = attempt.run(db, claim, handler, sessions.guard)
    sessions.clean()
    sys.stdout.flush()
    trace = tracebacks.describe(error)["traceback"] if error and _interrupted else None
    return Answer(outcome, trace, last=handler.own_process or bool(_interrupted))


def _on_this_thread(handler: Handler, event: Event) -> None:
    asyncio.run(attempt.call_async(handler, event))


def _heed_timeouts() -> None:
    if TIME_IS_UP:
        signal.signal(TIME_IS_UP, _interrupt)


def _interrupt(number: int, frame: object) -> None:
    # Only the handler is interrupted, and only once. The worker repeats the signal, in case it came a moment early.
    if (event := running.get()) is None or event._interrupted:
        return
    event._interrupted = TimedOut("the handler's time is up")
    _interrupted.append(event)
    if task := event._task:
        task.get_loop().call_soon_threadsafe(task.cancel)
    else:
        raise event._interrupted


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
