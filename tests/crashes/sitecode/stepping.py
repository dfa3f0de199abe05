"""Handlers that wait at a gate, making no query, just before one of the scheduler's own statements."""

from django_durable_sched import outbox
from tests.support.gate import Gate
from tests.support.notes import note
from tests.testapp.models import Ledger

STRICT = {"max_attempts": 2, "retry_on": ConnectionError}


def wait(event):
    note("calls", event.topic)
    Gate("gate").pass_through()


def write(event):
    Ledger.objects.create(label=event.topic)


def write_and_wait(event):
    write(event)
    wait(event)


def in_a_step(event):
    event.step("charge", lambda: wait(event))


outbox.handler("step", **STRICT)(in_a_step)
outbox.handler("step-at-most-once", max_attempts=1)(in_a_step)
outbox.handler("step-in-a-subprocess", timeout=60, **STRICT)(in_a_step)
outbox.handler("atomic-handler", atomic=True, **STRICT)(write_and_wait)
outbox.handler("child")(write)


@outbox.handler("async-step", **STRICT)
async def in_an_async_step(event):
    await event.astep("charge", lambda: wait(event))


@outbox.handler("atomic-step", **STRICT)
def in_an_atomic_step(event):
    event.step("book", lambda: write_and_wait(event), atomic=True)


@outbox.handler("before-an-atomic-step", **STRICT)
def before_an_atomic_step(event):
    event.step("look", lambda: None)
    wait(event)
    event.step("book", lambda: write(event), atomic=True)


@outbox.handler("before-a-gather", **STRICT)
def before_a_gather(event):
    event.step("look", lambda: None)
    wait(event)
    event.gather("children", [outbox.Call("child")])
