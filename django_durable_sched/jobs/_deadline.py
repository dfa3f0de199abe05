"""Bounding the time that a site's own kind of schedule may take inside the tick's transaction."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from django.db import connections

from ..exceptions import InvalidSchedule

_T = TypeVar("_T")
#: The time allowed for all of one job's occurrences. It is well below the tick's idle-in-transaction timeout.
SECONDS = 1.0


def within(function: Callable[[], _T]) -> _T:
    """Call the function on another thread, and raise `InvalidSchedule` if it has not answered in time."""
    answer: Future[_T] = Future()

    def run() -> None:
        with suppress(SystemExit):
            try:
                answer.set_result(function())
            except BaseException as error:
                answer.set_exception(error if isinstance(error, Exception) else InvalidSchedule(repr(error)))
            finally:
                connections.close_all()

    thread = threading.Thread(target=run, name="schedule", daemon=True)
    thread.start()
    thread.join(SECONDS)
    if answer.done():
        return answer.result()
    # An endless loop would otherwise slow this process for good.
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
    raise InvalidSchedule(f"the schedule took more than {SECONDS:g} s to say what is due.")
