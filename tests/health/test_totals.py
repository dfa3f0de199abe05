"""The exact figures: what counts, when, and under which name."""

from datetime import timedelta

import pytest

from django_durable_sched import health, outbox
from django_durable_sched.engine.maintenance import rescue
from django_durable_sched.models import Tally, Total
from django_durable_sched.store import database
from django_durable_sched.store.monitoring import stats, totals
from django_durable_sched.store.queue import endings
from django_durable_sched.tenants import _purge
from tests.support.engine import claim


def counts(span="all", tenant=None):
    return {(each.topic, each.queue): (each.done, each.failed, each.dead) for each in health.totals(span, tenant)}


@pytest.fixture
def work():
    @outbox.handler("work*", max_attempts=2, backoff=7200)
    def work(event):
        if event.payload == "snooze" and event._claim.fresh:
            raise outbox.Snooze(1)
        if event.payload == "fail":
            raise ValueError


def test_they_are_the_same_before_and_after_the_fold(lenient_sim, work):
    outbox.publish_many("work", ["ok", "fail", "snooze"], tenant="acme"), outbox.publish("work", queue="mail")
    outbox.publish("work", delay=1, expires=1)
    lenient_sim.drain()
    lenient_sim.outage(seconds=30)
    lenient_sim.drain()

    def figures():
        return [
            call(span, tenant)
            for call in (health.totals, health.outcomes)
            for span in ("hour", "day")
            for tenant in (None, "acme", "")
        ]

    before = figures()
    lenient_sim.advance()

    assert (figures(), Tally.objects.count()) == (before, 0)
    assert counts() == {("work", "default"): (2, 1, 0), ("work", "mail"): (1, 0, 0)}
    assert counts(tenant="") == {("work", "default"): (0, 0, 0), ("work", "mail"): (1, 0, 0)}
    first = health.totals()[0]
    assert (first.deferred, first.missed, first.run_time.attempts, first.run_time.within[3600]) == (1, 1, 4, 4)
    assert (first.wait.seconds, first.wait.within[5], first.wait.within[30]) == (29, 3, 4)


def test_a_failure_counts_once_and_when_it_happened_whatever_becomes_of_its_event(lenient_sim, work):
    retried, cancelled, _ = (outbox.publish("work", "fail") for _ in range(3))
    lenient_sim.advance(minutes=1)
    outbox.cancel(cancelled.id)
    lenient_sim.advance(hours=2)
    outbox.retry(retried.id)
    lenient_sim.advance(hours=1)

    assert [(each.failed.value, each.dead.value) for each in health.outcomes("day")[-4:]] == [
        (3, 0),
        (0, 0),
        (3, 2),
        (0, 0),
    ]
    assert (counts("hour"), counts("day")) == ({}, {("work", "default"): (0, 6, 2)})


def test_a_lost_lease_counts_nothing_and_a_rescue_counts_its_failure(sim):
    outbox.handler("once", max_attempts=1)(print)
    outbox.publish("once")
    db = database()
    claims = claim(db)

    rescue.rescue_worker(db, "frozen", stopped=False)

    assert endings.acknowledge(db, claims) == 0
    assert counts() == {("once", "default"): (0, 1, 1)}


def test_beyond_so_many_topics_they_count_under_their_pattern_and_no_counter_goes_down(sim, work, monkeypatch):
    monkeypatch.setattr(totals, "MOST_TOPICS", 2)
    for n in (1, 2, 3, 4, 1):
        outbox.publish(f"work.{n}", tenant="acme")
    sim.drain()
    wanted = {("work*", "default"): (2, 0, 0), ("work.1", "default"): (2, 0, 0), ("work.2", "default"): (1, 0, 0)}

    assert counts() == wanted
    sim.advance(days=3)
    _purge.purge("acme")
    assert (counts(), counts("day"), counts(tenant="acme")) == (wanted, {}, {})
    assert set(Total.objects.values_list("span", flat=True)) == {0}
    sim.advance(timedelta(days=31))
    assert not Total.objects.exists()


def test_a_chart_of_one_topic_or_queue(sim, work):
    outbox.publish("work"), outbox.publish("work", queue="mail"), outbox.publish("work.more")
    sim.advance()

    charts = [health.outcomes(**only) for only in ({"topic": "work"}, {"queue": "mail"}, {"topic": "none"})]

    assert [chart[-1].done.value for chart in charts] == [2, 1, 0]


def test_backlogs_name_the_tenants_that_wait_and_find_a_small_one_behind_a_large(sim, monkeypatch):
    monkeypatch.setattr(stats, "WINDOW", 5)
    outbox.publish_many("work", range(9), tenant="acme")
    small = outbox.publish("work", tenant="globex")
    for priority in (0, 1):
        outbox.publish("other", priority=priority), outbox.publish("other", delay=600)
    sim.outage(minutes=1)

    assert [(each.topic, each.tenant, str(each.depth)) for each in health.backlogs()] == [
        ("work", "acme", "5+"),
        ("other", "", "2"),
        ("work", "globex", "1"),
    ]
    assert health.backlogs("globex") == [("work", "default", "globex", health.Count(1), timedelta(minutes=1), small.id)]


def test_an_old_failure_stays_in_the_counters_of_a_topic_that_is_still_in_use(lenient_sim, work):
    outbox.publish("work", "fail")
    for _ in range(2):
        lenient_sim.advance(days=20)
        outbox.publish("work")

    assert counts() == {("work", "default"): (1, 2, 1)}
