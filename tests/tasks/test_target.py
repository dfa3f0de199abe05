import json

import pytest

from django_durable_sched import jobs, outbox, targets
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.schedules import Daily
from tests.support.stories import reloaded
from tests.testapp.models import Ledger

from . import tasks


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("task", [tasks.add, tasks.add_async], ids=["sync", "async"])
def test_a_job_runs_a_task_of_any_backend_and_keeps_its_value(sim, task, atomic):
    outbox.handler("sum", atomic=atomic)(targets.task(task))
    job = jobs.create("sum", Daily("06:00"), "sum", payload={"args": [1], "kwargs": {"b": 2}})
    sim.advance(days=2)
    assert [json.loads(event.steps["return value"]) for event in job.events.all()] == [3, 3]
    assert Ledger.objects.count() == 2


def test_the_handlers_retries_apply_and_the_events_uid_is_the_results_id(lenient_sim, durable):
    outbox.handler("try", max_attempts=3)(targets.task(tasks.succeed_on))
    event = outbox.publish("try", {"args": [3]})
    lenient_sim.advance(hours=1)
    result = tasks.succeed_on.get_result(str(event.uid))
    assert result.return_value == [str(event.uid), 3, "RUNNING"]
    assert [error.exception_class for error in result.errors] == [KeyError, KeyError]


@pytest.mark.parametrize("payload", [[1], {"a": 1}, {"args": "12"}, {"kwargs": [1]}])
def test_a_payload_that_is_not_arguments_is_dead_at_once(sim, payload):
    outbox.handler("sum")(targets.task(tasks.add))
    event = outbox.publish("sum", payload)
    sim.drain()
    assert (reloaded(event).state, event.attempts, event.reason[:11]) == ("dead", 1, "its payload")


def test_each_declared_job_that_runs_a_task_has_its_name_as_its_topic(sim):
    for name, number in (("one", 1), ("two", 2)):
        jobs.scheduled(Daily("06:00"), name=name, payload={"args": [number]})(targets.task(tasks.add))
    sim.advance(days=1)
    assert [job.topic for job in jobs.find()] == ["one", "two"]
    assert sorted(Ledger.objects.values_list("value", flat=True)) == [1, 2]


def test_a_plain_function_is_refused():
    with pytest.raises(InvalidInput, match="is not a task"):
        targets.task(tasks.plain)
