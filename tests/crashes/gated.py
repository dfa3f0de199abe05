"""Shorthand for the tests whose site runs `sitecode/gated_handlers.py`."""

from collections import Counter
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from django_durable_sched.models import OutboxEvent
from tests.support.stories import reloaded
from tests.support.waiting import wait_until

LEASE = timedelta(seconds=3)


def configure(site, **settings):
    return site.configure(
        jobs=Path(__file__).with_name("sitecode") / "gated_handlers.py",
        durable_sched={"WORKER_LEASE": LEASE, "LEADER_LEASE": 1.5, "POLL_INTERVAL": 0.2},
        **settings,
    )


def starts(site):
    """How many times each event's handler was called, by the event's id."""
    file = site.path / "starts"
    return Counter(map(int, file.read_text().split() if file.exists() else ()))


def wait_for_starts(site, *events):
    __tracebackhide__ = True
    wait_until(lambda: all(starts(site)[event.id] for event in events), 60)


def wait_for_state(state, *events):
    __tracebackhide__ = True

    def found():
        return [(event.topic, reloaded(event).state, event.reason) for event in events]

    wait_until(lambda: all(reloaded(event).state == state for event in events), message=found)


def keeps_beating(longer_than=timedelta(0)):
    """Wait until a fire that is not due yet has been run."""
    __tracebackhide__ = True
    later = OutboxEvent.objects.filter(job_name="beat", state="done", scheduled_for__gt=timezone.now() + longer_than)
    wait_until(later.exists, interval=0.1, message="the job has stopped firing or running")
