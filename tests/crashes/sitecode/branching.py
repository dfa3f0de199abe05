"""Workflows that run in subprocesses."""

import threading

from django_durable_sched import outbox
from tests.support.notes import note, notes


class Declined(ConnectionError):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


def charge():
    note("charges", 1)
    raise Declined(code=51)


@outbox.handler("order", own_process=True, keep_result=True)
def order(event):
    try:
        event.step("card", charge)
    except Declined as error:
        event.sleep("nap", 0.1)
        return error.code, str(error)


@outbox.handler("slow", timeout=1, max_attempts=2, backoff=0)
def slow(event):
    """Each attempt finishes one more step, and then runs out of time."""
    for n in range(3):
        event.step(str(n), lambda n=n: note("steps", n))
        if notes("steps")[-1] == n and n not in notes("hangs"):
            note("hangs", n)
            threading.Event().wait()
