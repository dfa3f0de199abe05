"""Events that share a tenant and an ordering key run one at a time, in the order published."""

from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction

from django_durable_sched import outbox
from django_durable_sched.models import OutboxEvent


@pytest.fixture
def order():
    """The payloads that the topic "step" has been given. Those that end in ! fail once; in !!, for good."""
    seen = []

    @outbox.handler("step", backoff=60)
    def step(event):
        seen.append(event.payload)
        if event.payload.endswith("!!") and seen.count(event.payload) == 1:
            raise outbox.Abort("no")
        if event.payload.endswith("!") and seen.count(event.payload) == 1:
            raise outbox.RetryLater(60)

    return seen


def line(*payloads, **options):
    return [outbox.publish("step", payload, **{"ordering_key": "k", **options}) for payload in payloads]


def test_the_order_of_publishing_beats_priority_and_run_at(sim, order):
    line("a", run_at=sim.now + timedelta(minutes=1))
    line("b", priority=9)
    line("c", queue="mail")

    sim.advance(minutes=1)

    assert order == ["a", "b", "c"]


def test_one_that_waits_to_retry_holds_its_own_line_only(sim, order):
    line("a!", "b")
    line("other key", ordering_key="j")
    line("other tenant", tenant="t")

    sim.advance()
    assert order == ["a!", "other key", "other tenant"]
    sim.advance(minutes=1)
    assert order[3:] == ["a!", "b"]


def test_a_dead_one_does_not_hold_the_line_and_takes_its_place_again_when_retried(sim, order):
    dead, _, _ = line("a!!", "b!", "c")
    sim.advance()

    outbox.retry(dead.id)
    sim.advance(minutes=1)

    assert order == ["a!!", "b!", "a!!", "b!", "c"]


def test_cancelling_the_first_lets_the_next_go(sim, order):
    first, second, _ = line("a!", "b", "c")
    sim.advance()

    outbox.cancel(second.id)
    outbox.cancel(first.id)
    sim.advance()

    assert order == ["a!", "c"]


def test_those_that_wait_stay_out_of_the_claims_index(sim, order):
    line("a!", "b", "c")
    outbox.publish_many("step", ["d"] * 2500, ordering_key="k")
    line("another", ordering_key="j")

    sim.advance()

    assert order == ["a!", "another"]
    assert OutboxEvent.objects.filter(state="pending").exclude(turn=OutboxEvent.Turn.BEHIND).count() == 1


@pytest.mark.django_db
def test_the_database_itself_refuses_two_events_at_the_front_of_one_group():
    line("a", "b")

    with pytest.raises(IntegrityError), transaction.atomic():
        OutboxEvent.objects.update(state="running", turn=OutboxEvent.Turn.FRONT)
