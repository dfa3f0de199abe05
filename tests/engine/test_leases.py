"""Only the holder of a lease can finish its event, and a lease that is lost is rescued."""

import threading
from contextlib import nullcontext
from datetime import timedelta
from types import SimpleNamespace

import pytest

from django_durable_sched import outbox
from django_durable_sched._core.registry import handler_for
from django_durable_sched.engine.maintenance import rescue
from django_durable_sched.engine.processes import consumer
from django_durable_sched.engine.worker import attempt, outcomes, writer
from django_durable_sched.models import OutboxEvent
from django_durable_sched.outbox.control import Control
from django_durable_sched.store import database
from django_durable_sched.store.queue import endings
from tests.support import engine
from tests.support.stories import reloaded, wait_for_states
from tests.support.waiting import wait_until
from tests.testapp.models import Ledger


def claim_all():
    return engine.claim(database())


def write(event):
    Ledger.objects.create()


@pytest.mark.parametrize(
    ("function", "atomic"),
    [(write, True), (lambda event: event.step("write", lambda: write(event), atomic=True), False)],
    ids=["handler", "step"],
)
def test_a_worker_that_wakes_after_losing_its_lease_commits_nothing(sim, function, atomic):
    outbox.handler("write", atomic=atomic)(function)
    event = outbox.publish("write")
    [claim] = claim_all()
    sim.advance(seconds=31)
    after_the_rescue = OutboxEvent.objects.values().get()

    db, handler = database(), handler_for("write")
    outcome, _ = attempt.run(db, [claim], handler, nullcontext, Control())
    for each in (outcome, outcomes.conclude(db, handler, attempt.event_of(db, claim), ValueError())):
        writer.write(db, [(SimpleNamespace(claims=[claim]), each, 0)], wait=True)
    endings.hand_back(db, [claim])

    assert (reloaded(event).state, Ledger.objects.count()) == ("done", 1)
    assert OutboxEvent.objects.values().get() == after_the_rescue


def test_an_atomic_step_rolls_back_if_the_lease_is_lost_while_it_runs(lenient_sim):
    def lose_the_lease():
        Ledger.objects.create()
        OutboxEvent.objects.update(lease_token=1)

    outbox.handler("write")(lambda event: event.step("write", lose_the_lease, atomic=True))
    event = outbox.publish("write")

    lenient_sim.drain()

    assert (reloaded(event).steps, Ledger.objects.count()) == (None, 0)


def test_a_lease_is_not_rescued_before_it_runs_out(sim, runs):
    outbox.publish("work")
    claim_all()

    sim.advance(seconds=29)

    assert runs == []


def test_only_a_crash_in_isolation_counts(sim):
    outbox.handler("crash", max_attempts=2)(print)
    event, history = outbox.publish("crash"), []

    for _ in range(3):
        claim_all()
        sim.outage(seconds=31)
        rescue.rescue_expired(database())
        history.append((reloaded(event).state, event.attempts, event.isolated))

    assert history == [("pending", 0, True), ("pending", 1, True), ("dead", 2, True)]
    assert "died" in event.reason


def test_an_event_that_may_run_at_most_once_is_dead_after_a_lost_lease(sim):
    calls = []
    outbox.handler("charge", max_attempts=1)(calls.append)
    event = outbox.publish("charge")
    claim_all()

    sim.advance(minutes=5)

    assert (reloaded(event).state, calls) == ("dead", [])


@pytest.mark.parametrize("lease", [1, 30, 3600])
def test_a_lease_outlasts_several_missed_heartbeats(settings, lease):
    settings.DURABLE_SCHED = {"WORKER_LEASE": lease}
    assert 0 < 4 * consumer.beat_seconds() < lease


def test_a_handler_that_outlasts_its_first_lease_runs_once(start_worker):
    calls, gate, db = [], threading.Event(), database()
    outbox.handler("long")(lambda event: calls.append(event.attempt) or gate.wait(60))
    outbox.publish("long")
    start_worker(), start_worker()
    wait_until(lambda: calls)

    OutboxEvent.objects.update(started_at=db.now() - timedelta(days=1))
    rescue._rescue(db, worker=None)
    gate.set()

    wait_for_states(done=1)
    assert calls == [1]


def test_of_several_suspects_on_a_node_that_dies_none_is_blamed(sim):
    outbox.handler("crash")(print)
    outbox.publish_many("crash", range(2))

    for _ in range(2):
        claim_all()
        sim.outage(seconds=31)
        rescue.rescue_expired(database())

    assert list(OutboxEvent.objects.values_list("state", "attempts", "solitary")) == [("pending", 0, True)] * 2
