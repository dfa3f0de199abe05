"""A task as the target of a job."""

import pytest

from django_durable_sched import jobs
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.models import OutboxEvent
from django_durable_sched.schedules import Daily

from . import ours, tasks

pytestmark = pytest.mark.usefixtures("durable")

SIX = Daily("06:00")


def test_a_job_of_a_task_and_an_edit_of_it_outlive_the_secret_key(sim, settings):
    jobs.create("double", SIX, ours.double.using(tenant="acme").prepare(4))
    jobs.scheduled(SIX)(ours.add.prepare(1, b=2))
    sim.advance(days=1)
    jobs.update("tests.tasks.ours.add", topic=ours.add.prepare(5))

    settings.SECRET_KEY = "another"
    sim.advance(days=1)

    doubled = jobs.get("double", tenant="acme").events.all()
    assert [(event.result[0], event.priority) for event in doubled] == [(8, 3)] * 2
    assert [event.result for event in jobs.get("tests.tasks.ours.add").events.order_by("id")] == [3, 5]


@pytest.mark.django_db
@pytest.mark.parametrize(
    "make",
    [
        lambda task: jobs.create("sum", SIX, task),
        lambda task: jobs.apply([jobs.Spec("sum", SIX, task)]),
        lambda task: jobs.update("sum", topic=task),
        lambda task: jobs.scheduled(SIX)(task),
    ],
    ids=["create", "apply", "update", "scheduled"],
)
@pytest.mark.parametrize("task", [ours.add, tasks.add], ids=["ours", "plain"])
def test_a_task_in_the_place_of_its_call_is_told_to_prepare(make, task):
    with pytest.raises(InvalidInput, match=r"add\.prepare\(\.\.\.\)") as refusal:
        make(task)
    assert ("task_backend.task" in str(refusal.value)) == (task is tasks.add)
    assert not OutboxEvent.objects.exists()
