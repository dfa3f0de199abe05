"""Nodes that differ in their code, their version or their part."""

from pathlib import Path

import pytest

from django_durable_sched import health, outbox
from django_durable_sched.models import OutboxEvent
from tests.support.gate import Gate
from tests.support.stories import reloaded
from tests.support.waiting import wait_until

from .nodes import QUICK, ended, workers

SITECODE = Path(__file__).with_name("sitecode")
TASKS = {"default": {"BACKEND": "django_durable_sched.task_backend.DurableBackend"}}

pytestmark = [pytest.mark.once, pytest.mark.django_db(transaction=True)]


def test_a_task_that_no_worker_has_is_listed_and_waits_for_one_that_has_it(make_site):
    new = make_site().configure(TASKS=TASKS, durable_sched=QUICK)
    new.write("siteapp/tasks.py", SITECODE / "new_tasks.py")
    # One has older code, and the other is another application's.
    for name in ("", "billing"):
        make_site().configure(TASKS=TASKS, durable_sched=QUICK | {"APP_NAME": name}).start("runscheduler")
    new.run(SITECODE / "enqueue_welcome.py")
    event = OutboxEvent.objects.get()

    wait_until(lambda: [each.topic for each in health.check().unhandled_topics] == [event.topic] and workers())
    wait_until(lambda: "not in this version" in reloaded(event).reason and event.state == "pending")
    assert (event.attempts, event.errors) == (0, [])
    new.start("runscheduler")

    assert (ended(event), event.result) == ([("done", 1)], "sent")


def test_work_that_waits_for_a_busy_newer_version_says_so_and_health_notices_when_it_lasts(make_site, settings):
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"STALL_AFTER": 1}
    newer, older = (
        make_site().configure(SITECODE / "holding_the_lock.py", durable_sched=QUICK | {"APP_VERSION": version})
        for version in ("2.0", "1.0")
    )
    gate = Gate("gate", newer).close()
    outbox.publish("mail", "gate")
    newer.start("runscheduler", "--threads", "1")
    wait_until(gate.reached)
    older.start("runscheduler", "--threads", "1")
    wait_until(lambda: len(workers()) == 2)

    waiting = outbox.publish("mail", "gate")

    wait_until(lambda: any("newest APP_VERSION" in problem for problem in health.check().problems), interval=0.1)
    [reason] = outbox.why_waiting(waiting.id)
    assert reason.code == "newer_version"
    assert "2.0" in str(reason)
    gate.open()
    ended(waiting)
    assert not any("APP_VERSION" in problem for problem in health.check().problems)


def test_history_is_pruned_although_every_node_is_only_a_worker(site):
    site.configure(SITECODE / "holding_the_lock.py", durable_sched=QUICK | {"KEEP_FINISHED": 0.1})
    outbox.publish("mail", "open")

    site.start("runscheduler", "--only", "worker")

    wait_until(lambda: not OutboxEvent.objects.exists())
