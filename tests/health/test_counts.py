import json
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_durable_sched import health, jobs, notifications, outbox
from django_durable_sched.health import Count, Parked, Queue, UnhandledTopic
from django_durable_sched.models import Job, OutboxEvent, ParkedNotification
from django_durable_sched.schedules import Every
from django_durable_sched.store import database
from django_durable_sched.store.monitoring import stats
from django_durable_sched.store.queue import ordering

pytestmark = pytest.mark.usefixtures("runs")
MINUTE = timedelta(minutes=1)


def make_trouble(clock, **owner):
    """One of everything that a report counts."""
    dead = outbox.publish("work", **owner)
    OutboxEvent.objects.filter(id=dead.id).update(state="dead", finished_at=clock.now)
    running = outbox.publish("work", **owner)
    OutboxEvent.objects.filter(id=running.id).update(state="running")
    name = "".join(owner.values())
    Job.objects.filter(id=jobs.create(f"dead-{name}", Every(hours=1), "work", **owner).id).update(status="dead")
    jobs.create(f"late-{name}", Every(seconds=1), "work", **owner)
    outbox.publish(f"secret.{name}", queue="mail", **owner)
    outbox.publish("work", ordering_key=name, **owner)


def test_depth_counts_what_is_due_in_every_lane_and_line(clock):
    outbox.publish("work")
    clock.outage(MINUTE)
    outbox.publish("work", priority=5)
    outbox.publish("work", run_at=clock.now + 10 * MINUTE)
    outbox.publish_many("work", [1, 2, 3], ordering_key="order-1")
    ordering.sort(database())
    clock.outage(MINUTE)
    assert health.check().queues == (Queue("default", Count(5), 2 * MINUTE, 0, 0), Queue("mail", Count(), None, 0, 0))


def test_a_backfilled_event_is_as_old_as_the_backfill(clock):
    jobs.create("hourly", Every(hours=1), "work")
    jobs.backfill("hourly", clock.now - timedelta(hours=5), clock.now)
    clock.outage(MINUTE)
    assert health.check().queues[0] == Queue("default", Count(4), MINUTE, 0, 0)


def test_a_queue_that_left_the_settings_is_listed_while_it_holds_work(clock, settings):
    outbox.publish("work", queue="mail")
    settings.DURABLE_SCHED = {}
    assert [(queue.name, queue.depth.value) for queue in health.check().queues] == [("default", 0), ("mail", 1)]


def test_a_topic_is_unhandled_until_a_live_worker_has_its_handler(lead, serve):
    lead()
    serve("default")
    outbox.handler("new.*")(print)
    outbox.publish("new.thing")
    outbox.publish("work")
    report = health.check()
    assert report.ok
    assert report.unhandled_topics == (UnhandledTopic("new.thing", "default", Count(1), timedelta(0)),)
    serve("default")
    assert health.check().unhandled_topics == ()


def test_with_no_worker_the_code_says_what_is_unhandled(clock):
    outbox.publish("work")
    outbox.publish("typo")
    assert [each.topic for each in health.check().unhandled_topics] == ["typo"]


def test_parked_notifications_are_counted_and_the_old_ones_apart(clock):
    notifications.send("user:1", "old")
    notifications.ack("user:2", [notifications.send("user:2", "taken").id])
    clock.outage(hours=25)
    ParkedNotification.objects.filter(id=notifications.send("user:1", "new").id).update(tenant="acme")
    assert health.check().parked == Parked(Count(2), timedelta(hours=25), Count(1))
    assert health.check("acme").parked == Parked(Count(1), timedelta(0), Count(0))


def test_a_tenant_sees_its_own_trouble_and_nothing_of_anothers(clock):
    make_trouble(clock, tenant="acme")
    clock.outage(MINUTE)
    alone = health.check("acme")
    assert (alone.dead_jobs, alone.dead_events, alone.tick_lag) == (1, Count(1), timedelta(seconds=59))
    assert alone.queues[0] == Queue("default", Count(1), MINUTE, 1, 0)
    assert [each.topic for each in alone.unhandled_topics] == ["secret.acme"]
    make_trouble(clock, tenant="globex")
    assert health.check("acme") == alone
    assert health.check().dead_jobs == 2


@pytest.mark.parametrize(("owner", "tenant"), [({"tenant": "acme"}, ""), ({"app": "crm"}, None)])
def test_the_trouble_of_another_tenant_or_application_changes_nothing(clock, owner, tenant):
    make_trouble(clock, **owner)
    clock.outage(MINUTE)
    troubled = health.check(tenant)
    OutboxEvent.objects.all().delete()
    Job.objects.all().delete()
    assert troubled == health.check(tenant)


def test_a_count_that_stopped_early_says_so(clock, monkeypatch):
    monkeypatch.setattr(stats, "WINDOW", 5)
    outbox.publish_many("work", range(8))
    OutboxEvent.objects.update(state="dead", finished_at=clock.now)
    outbox.publish_many("work", range(8))
    outbox.publish_many("work", range(4), queue="mail")
    report = health.check()
    assert [str(queue.depth) for queue in report.queues] == ["5+", "4"]
    assert report.dead_events == Count(5, exact=False)


def test_the_number_of_queries_is_fixed(clock):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            health.check()
            health.outcomes("day")
        return len(captured)

    idle = queries()
    for tenant in "abc":
        make_trouble(clock, tenant=tenant)
    assert queries() == idle


@pytest.mark.parametrize("use_tz", [True, False])
def test_the_report_is_ready_for_json(clock, lead, settings, use_tz):
    settings.USE_TZ = use_tz
    make_trouble(clock, tenant="acme")
    clock.outage(MINUTE)
    lead()
    data = json.loads(json.dumps(health.check().as_dict()))
    assert (data["ok"], data["tick_lag"], data["checked_at"]) == (False, 59, "2026-10-05T00:01:00+00:00")
    assert data["leader"]["last_seen"] == data["checked_at"]
    assert data["queues"][1] == {
        "name": "mail",
        "depth": {"value": 1, "exact": True},
        "oldest_age": 60,
        "running": 0,
        "workers": 0,
    }
