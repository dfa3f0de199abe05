"""Cancelling an event that has started: each order in which the request and the end can come."""

import pytest

from django_durable_sched import jobs, outbox, signals
from django_durable_sched.engine.maintenance import rescue
from django_durable_sched.models import Cancellation
from django_durable_sched.store import database
from django_durable_sched.store.queue import endings
from tests.support.engine import claim
from tests.support.stories import reloaded

pytestmark = pytest.mark.django_db


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("then", "state", "errors"),
    [
        (lambda event: event.raise_if_cancelled(), "cancelled", 0),
        (lambda event: event.progress(1), "cancelled", 0),
        (lambda event: event.step("next", lambda: fail(AssertionError())), "cancelled", 0),
        (lambda event: fail(outbox.Snooze(1)), "cancelled", 0),
        (lambda event: fail(ValueError()), "cancelled", 1),
        (lambda event: fail(outbox.Abort("no")), "cancelled", 1),
        (lambda event: None, "done", 0),
    ],
)
def test_unless_it_still_returns_it_ends_cancelled_and_is_not_retried(lenient_sim, then, state, errors):
    answers, dead = [], []

    @outbox.handler("export")
    def export(event):
        with jobs.acting_as("ada"):
            answers.extend(outbox.cancel(event.id, running=running) for running in (False, True, True))
        then(event)

    event = outbox.publish("export")
    signals.event_dead.connect(receiver := lambda event, **kwargs: dead.append(event))
    lenient_sim.advance(days=1)
    signals.event_dead.disconnect(receiver)

    event = reloaded(event)
    assert (answers, dead) == ([False, True, True], [])
    assert (event.state, event.attempts, len(event.errors)) == (state, 1, errors)
    assert event.reason == ("" if state == "done" else "cancelled by ada")
    assert not Cancellation.objects.exists()
    assert not outbox.cancel(event.id, running=True)


def test_a_pending_event_is_cancelled_at_once_and_an_unknown_one_is_not():
    event = outbox.publish("export")

    assert outbox.cancel(event.id, running=True)
    assert not outbox.cancel(event.id + 1, running=True)
    assert (reloaded(event).state, Cancellation.objects.count()) == ("cancelled", 0)


@pytest.mark.parametrize("max_attempts", [1, 5])
@pytest.mark.parametrize("how", ["rescued", "handed back"])
def test_a_request_outlives_its_worker_but_not_an_operators_retry(sim, how, max_attempts):
    ran = []
    outbox.handler("export", max_attempts=max_attempts)(lambda event: ran.append(event.raise_if_cancelled()))
    event, db = outbox.publish("export"), database()
    claims = claim(db)
    outbox.cancel(event.id, running=True)

    rescue.rescue_worker(db, "frozen", stopped=True) if how == "rescued" else endings.hand_back(db, claims)
    assert (reloaded(event).state, sim.drain(), ran) == ("cancelled", 0, [])

    Cancellation.objects.create(event_id=event.id, reason="one that came too late")
    outbox.retry(event.id)
    sim.drain()
    assert (reloaded(event).state, ran) == ("done", [None])


def test_the_next_event_of_its_ordering_key_runs(sim):
    outbox.handler("export")(lambda event: event.payload and fail(outbox.Cancelled()))
    first, second = (outbox.publish("export", stop, ordering_key="k") for stop in (True, False))

    sim.drain()

    assert (reloaded(first).state, reloaded(second).state) == ("cancelled", "done")
