"""`delay`, `expires`, `Snooze` and `retry_on`."""

from datetime import timedelta

import pytest
from django.utils import timezone

from django_durable_sched import outbox
from django_durable_sched.exceptions import InvalidInput
from tests.support.stories import MONDAY, reloaded, states

MINUTE = timedelta(minutes=1)


def test_a_delay_counts_from_now(sim, runs):
    event = outbox.publish("work", delay=60)
    outbox.publish_many("work", [1, 2], delay=MINUTE)

    sim.advance(seconds=59)
    assert (event.run_at, runs) == (MONDAY + MINUTE, [])
    sim.advance(seconds=1)
    assert len(runs) == 3


@pytest.mark.parametrize("topic", ["work", "nobody.handles.it"])
@pytest.mark.parametrize("options", [{"delay": 30, "expires": 30}, {"expires": MONDAY + MINUTE}])
def test_an_event_that_has_not_started_in_time_is_missed(sim, runs, topic, options):
    event = outbox.publish(topic, **options)
    sim.outage(minutes=1)
    assert [reason.code for reason in outbox.why_waiting(event.id)] == ["expired"]

    sim.drain()

    assert (reloaded(event).state, event.reason, runs) == ("missed", "it expired before it could start", [])


def test_it_is_missed_at_its_time_while_a_pause_holds_it_and_its_line_goes_on(sim, runs):
    outbox.pause(queue="mail")
    first = outbox.publish("work", queue="mail", ordering_key="k", expires=60)
    second = outbox.publish("work", ordering_key="k")

    sim.advance(hours=1)

    assert (reloaded(first).finished_at, reloaded(second).started_at) == (MONDAY + MINUTE, MONDAY + MINUTE)


@pytest.mark.parametrize("error", [outbox.Snooze(600), outbox.RetryLater(600)])
def test_an_event_that_has_started_no_longer_expires(sim, error):
    errors = [error]

    @outbox.handler("work")
    def work(event):
        if errors:
            raise errors.pop()

    outbox.publish("work", expires=60)
    sim.advance(hours=1)

    assert states() == {"done": 1}


def test_an_operator_can_run_an_event_that_expired(sim, runs):
    event = outbox.publish("work", expires=MONDAY - MINUTE)
    sim.drain()

    outbox.retry(event.id)
    sim.drain()

    assert reloaded(event).state == "done"


@pytest.mark.parametrize("atomic", [False, True])
def test_a_snooze_uses_no_attempt_and_keeps_no_error(sim, atomic):
    calls = []

    @outbox.handler("poll", max_attempts=1, atomic=atomic)
    def poll(event):
        calls.append((event.attempt, timezone.now() - MONDAY))
        if len(calls) < 10:
            raise outbox.Snooze(60)

    event = outbox.publish("poll")
    sim.advance(seconds=1)
    assert [reason.code for reason in outbox.why_waiting(event.id)] == ["snoozed"]

    sim.advance(hours=1)

    assert calls == [(1, n * MINUTE) for n in range(10)]
    assert (reloaded(event).state, event.attempts, event.errors, event.reason) == ("done", 1, [], "")


@pytest.mark.parametrize(("error", "attempts"), [(TimeoutError(), 3), (outbox.RetryLater(1), 3), (KeyError(), 1)])
@pytest.mark.parametrize("retry_on", [OSError, (OSError, ValueError)])
def test_only_the_errors_that_are_named_are_retried(lenient_sim, retry_on, error, attempts):
    @outbox.handler("call", retry_on=retry_on, max_attempts=3)
    def call(event):
        raise error

    event = outbox.publish("call")
    lenient_sim.advance(hours=1)

    assert (reloaded(event).state, event.attempts) == ("dead", attempts)


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"delay": -1}, "delay"),
        ({"delay": 1, "run_at": MONDAY}, "delay"),
        ({"expires": 0}, "expires"),
        ({"expires": "1h"}, "expires"),
        ({"expires": MONDAY.replace(tzinfo=None)}, "expires"),
        ({"debounce": "k"}, "debounce"),
        *(
            ({"debounce": outbox.Debounce("k"), name: value}, name)
            for name, value in {"key": "k", "ordering_key": "k", "delay": 0, "run_at": MONDAY}.items()
        ),
    ],
)
def test_a_mistake_is_refused_at_its_field(db, options, field):
    with pytest.raises(InvalidInput) as caught:
        outbox.publish("work", **options)

    assert (caught.value.field, states()) == (field, {})
