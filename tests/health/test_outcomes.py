from datetime import timedelta

import pytest

from django_durable_sched import health, jobs, outbox
from django_durable_sched.schedules import Daily

pytestmark = pytest.mark.usefixtures("runs")


def busy(span, tenant=None):
    """The done, failed and dead of each bucket that has any, by the time at which it starts."""
    buckets = health.outcomes(span, tenant)
    return {f"{b.start:%H:%M}": (str(b.done), str(b.failed), str(b.dead)) for b in buckets if any(b[2:])}


@pytest.fixture
def flaky():
    @outbox.handler("flaky", max_attempts=2, backoff=200)
    def fails_as_often_as_its_payload(event):
        if event.attempt <= event.payload:
            raise ValueError


def test_buckets_cover_the_span_up_to_now(clock):
    clock.outage(minutes=90, seconds=30)
    for span, length, step in (("hour", 60, timedelta(minutes=1)), ("day", 24, timedelta(hours=1))):
        buckets = health.outcomes(span)
        assert [bucket.start for bucket in buckets] == [buckets[0].start + n * step for n in range(length)]
        assert buckets[-1].start <= clock.now < buckets[-1].end


def test_failed_attempts_show_at_once_and_are_never_counted_twice(clock, flaky):
    outbox.publish_many("flaky", [0, 1, 2])
    clock.drain()
    assert busy("hour") == {"00:00": ("1", "2", "0")}
    clock.outage(minutes=5)
    clock.drain()
    assert busy("hour") == {"00:00": ("1", "2", "0"), "00:05": ("1", "1", "1")}
    clock.outage(hours=2)
    assert (busy("hour"), busy("day")) == ({}, {"00:00": ("2", "3", "1")})


def test_audit_events_and_other_owners_are_not_counted(clock, flaky):
    jobs.create("digest", Daily("07:30"), "work", tenant="acme")
    outbox.publish("work", tenant="acme")
    outbox.publish_many("flaky", [0, 1], tenant="globex")
    clock.drain()
    assert busy("hour", "acme") == {"00:00": ("1", "0", "0")}
    assert busy("hour") == {"00:00": ("2", "1", "0")}
