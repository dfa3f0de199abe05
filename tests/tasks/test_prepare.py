from datetime import timedelta

import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.models import OutboxEvent
from django_durable_sched.schedules import Daily
from tests.support.stories import MONDAY

from . import ours
from .conftest import of_the_framework

pytestmark = pytest.mark.usefixtures("durable")


def test_a_call_has_only_the_options_that_were_given():
    later = MONDAY + timedelta(hours=1)
    assert ours.add.prepare(1, b=(2,)) == outbox.Call(
        "sched.task.default:tests.tasks.ours.add", {"args": [1], "kwargs": {"b": [2]}}
    )
    assert ours.add.using(queue_name="default", tenant="").prepare(1).options == {"queue": "default", "tenant": ""}
    assert ours.double.using(run_after=later).prepare(1).options == {"priority": 3, "expires": 60, "run_at": later}


def test_calls_are_published_together_and_outlive_the_secret_key(sim, settings):
    calls = [ours.add.using(tenant=f"t{n}").prepare(n, 1) for n in range(3)]
    settings.SECRET_KEY = "another"
    assert outbox.publish_calls(calls) == 3
    sim.drain()
    events = OutboxEvent.objects.order_by("id")
    assert [(event.tenant, event.result) for event in events] == [("t0", 1), ("t1", 2), ("t2", 3)]
    assert ours.add.get_result(str(events[0].uid)).wait_result(0) == 1


def test_a_call_does_not_change_with_the_secret_key(settings):
    before = ours.add.prepare(1)
    settings.SECRET_KEY = "another"
    assert ours.add.prepare(1) == before


def test_a_job_runs_a_call_whatever_the_backend(sim, settings):
    settings.TASKS = of_the_framework("dummy.DummyBackend")
    jobs.create("sum", Daily("06:00"), ours.add.prepare(1, 2))
    jobs.scheduled(Daily("07:00"))(ours.echo.prepare("declared"))
    sim.advance(days=1)
    assert [event.result for event in OutboxEvent.objects.filter(job__isnull=False).order_by("id")] == [3, "declared"]


def test_a_call_of_a_task_that_this_version_lacks_waits_and_says_why(lenient_sim):
    event = outbox.publish("sched.task.default:shop.tasks.new", {"args": [], "kwargs": {}})
    lenient_sim.drain()
    event.refresh_from_db()
    assert (event.state, "no app's tasks module imports it" in event.reason) == ("pending", True)
