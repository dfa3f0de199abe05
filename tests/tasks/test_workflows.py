from pathlib import Path

import pytest

from django_durable_sched import outbox
from django_durable_sched.models import OutboxEvent
from tests.support import wait_until
from tests.support.stories import reloaded
from tests.testapp.models import Ledger

from . import flows
from .conftest import BACKEND, of_the_framework

TOTALS = {"sync": flows.total, "async": flows.total_async, "plain": flows.total_plain}
FAILING = {"sync": flows.gather_a_failure, "async": flows.gather_a_failure_async}


def finished(heard):
    return [(status, error) for name, _, status, error in heard if name == "finished"]


@pytest.mark.parametrize("kind", TOTALS)
def test_a_task_is_ready_while_it_waits_and_finishes_once(sim, durable, heard, kind):
    result = TOTALS[kind].enqueue("numbers")
    for code in ("sleep", "key"):
        sim.drain()
        result.refresh()
        assert (result.status, result.errors, outbox.why_waiting(result.event_id)[0].code) == ("READY", [], code)
        sim.advance(hours=1)
    assert finished(heard) == []

    outbox.resolve("numbers", [1, 2])
    sim.drain()

    assert (result.wait_result(0), result.attempts, Ledger.objects.count()) == ([2, 3], 1, 2)
    assert finished(heard) == [("SUCCESSFUL", None)] * 3  # each child, and their parent


@pytest.mark.parametrize("kind", FAILING)
def test_a_childs_failure_that_is_not_caught_fails_the_task_at_once(lenient_sim, durable, heard, kind):
    result = FAILING[kind].enqueue()
    lenient_sim.advance(hours=1)

    with pytest.raises(outbox.EventFailed, match=r"is dead: .*ValueError"):
        result.wait_result(0)
    assert (result.status, result.attempts) == ("FAILED", 1)
    assert [error.exception_class for error in result.errors] == [outbox.EventFailed]
    assert finished(heard) == [("FAILED", ValueError), ("FAILED", outbox.EventFailed)]


@pytest.mark.django_db
@pytest.mark.parametrize("kind", ["sync", "async"])
def test_the_immediate_backend_runs_children_inline_and_never_waits(settings, kind):
    settings.TASKS = of_the_framework("immediate.ImmediateBackend")
    outbox.resolve("numbers", [1, 2])

    assert TOTALS[kind].enqueue("numbers").wait_result(0) == [2, 3]
    assert TOTALS[kind].enqueue("unresolved").errors[0].exception_class is outbox.WaitTimedOut
    assert FAILING[kind].enqueue().errors[0].exception_class is outbox.EventFailed
    assert not OutboxEvent.objects.exists()


@pytest.mark.once
@pytest.mark.django_db(transaction=True)
def test_a_timeout_counts_each_stretch_alone(site):
    site.write("siteapp/tasks.py", Path(__file__).with_name("sitecode") / "patient.py")
    site.configure(TASKS={"default": {"BACKEND": BACKEND}}, durable_sched={"POLL_INTERVAL": 0.1})
    timely, slow = (outbox.publish("patient", {"args": [overruns], "kwargs": {}}) for overruns in (False, True))
    scheduler = site.start("runscheduler")

    wait_until(lambda: reloaded(slow).errors, timeout=90, message=lambda: scheduler.output)
    outbox.cancel(slow.id, running=True)
    outbox.resolve("question", 42)
    wait_until(lambda: reloaded(timely).finished_at, timeout=90, message=lambda: scheduler.output)

    assert scheduler.stop() == 0
    assert (reloaded(timely).result, reloaded(timely).attempts, reloaded(timely).errors) == (42, 1, [])
    assert "time" in reloaded(slow).errors[0]["error"].lower()
    assert [step.state for step in outbox.steps(slow.id)] == ["done"]
