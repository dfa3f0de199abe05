"""Shorthand for tests that watch a real node."""

from datetime import timedelta

from django.utils import timezone

from django_durable_sched import health
from tests.support.stories import reloaded
from tests.support.waiting import wait_until

QUICK = {"WORKER_LEASE": 1.5, "POLL_INTERVAL": 0.1}


def ended(*events):
    """Wait until they have all ended, and return the state and the attempts of each."""
    __tracebackhide__ = True

    def found():
        return [(event.topic, reloaded(event).state, event.reason) for event in events]

    wait_until(lambda: all(reloaded(event).state not in ("pending", "running") for event in events), message=found)
    return [(event.state, event.attempts) for event in events]


def workers():
    return {node.pid for node in health.check().nodes if node.role == "worker"}


def beats_for(scheduler, seconds):
    """Wait until its supervisor has beaten that long from now, and so has had that long to do something wrong."""
    __tracebackhide__ = True
    then = timezone.now() + timedelta(seconds=seconds)
    wait_until(
        lambda: any(node.pid == scheduler.pid and node.last_seen > then for node in health.check().nodes), interval=0.1
    )
