"""What is said of the events that a stop cuts short."""

import signal

import pytest

from django_durable_sched import outbox
from tests.support.gate import Gate
from tests.support.stories import reloaded

from .gated import configure, wait_for_starts

pytestmark = [pytest.mark.once, pytest.mark.django_db(transaction=True)]


@pytest.mark.parametrize("send", ["signal", "signal_group"])
def test_an_at_most_once_event_that_outlasts_the_grace_is_dead_and_the_stop_is_blamed(site, send):
    Gate("never", site).close()
    event = outbox.publish("at-most-once", "never")
    scheduler = configure(site).start("runscheduler", "--grace", "0.5")
    wait_for_starts(site, event)

    getattr(scheduler, send)(signal.SIGTERM)

    assert scheduler.wait() == 0
    assert reloaded(event).state == "dead"
    assert "was stopped" in event.reason
    assert "--grace" in event.reason
    [line] = [line for line in scheduler.output.splitlines() if "it is dead" in line]
    assert event.reason in line
    assert "run again" not in scheduler.output
    assert "died" not in scheduler.output
