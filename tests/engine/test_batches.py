"""Batches on real workers: one key's events stay in order through rivals, held rows, timeouts and crashes."""

import asyncio
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import transaction

from django_durable_sched import outbox
from django_durable_sched.engine.maintenance import rescue
from django_durable_sched.models import OutboxEvent
from django_durable_sched.store import database, lines, ordering
from tests.support.engine import claim
from tests.support.stories import wait_for_states
from tests.support.waiting import join

LEASE = timedelta(seconds=30)


def rows():
    return list(OutboxEvent.objects.order_by("id").values_list("state", "attempts", "lease_token", "alone"))


def claim_a_line(length):
    """Publish a line, and claim as much of it as will ride."""
    outbox.handler("work", batch=10)(lambda events: None)
    outbox.publish_many("work", range(length), ordering_key="k")
    ordering.sort(database())
    [head] = claim(database())
    return head, lambda: lines.claim_riders(database(), {head: 9}, lambda head, lane: True, LEASE)[head]


@pytest.mark.parametrize("is_async", [False, True])
def test_rival_workers_keep_each_key_in_order(start_worker, is_async):
    seen = []

    def handle(events):
        if len(events) > 3 and events[0].id % 3 == 0:
            raise ValueError
        seen.extend(event.payload for event in events)

    async def handle_async(events):
        await asyncio.sleep(0)
        handle(events)

    outbox.handler("work", batch=20)(handle_async if is_async else handle)
    outbox.publish_calls(outbox.Call("work", [n % 3, n], ordering_key=str(n % 3)) for n in range(300))
    start_worker(), start_worker()

    wait_for_states(done=300)
    assert [[n for key, n in seen if key == wanted] for wanted in range(3)] == [
        list(range(first, 300, 3)) for first in range(3)
    ]
    assert set(rows()) == {("done", 1, None, False)}


def test_a_backlog_keeps_every_thread_busy_with_full_batches(start_worker):
    together, sizes = threading.Barrier(3, timeout=20), []

    @outbox.handler("work", batch=50)
    def handle(events):
        sizes.append(len(events))
        together.wait()

    outbox.publish_calls(outbox.Call("work", tenant=str(n % 7)) for n in range(150))
    start_worker(threads=3)

    wait_for_states(done=150)
    assert sizes == [50] * 3


def test_a_dead_workers_riders_are_rescued_with_their_first(sim):
    _, ride = claim_a_line(3)
    assert len(ride()) == 2

    rescue.rescue_worker(database(), "frozen", stopped=False)

    assert rows() == [("pending", 0, None, True)] * 3


def test_the_riders_of_a_claim_whose_answer_was_lost_are_handed_back(sim):
    head, ride = claim_a_line(3)
    ride()

    lines.hand_back_token(database(), "frozen", head.token)

    assert rows() == [("pending", 0, None, False)] * 3


def test_a_rider_does_not_expire(sim):
    head, ride = claim_a_line(2)
    OutboxEvent.objects.exclude(id=head.id).update(expires_at=sim.now + timedelta(seconds=1))
    ride()

    sim.advance(seconds=2)

    assert [state for state, *_ in rows()] == ["running", "pending"]


@pytest.mark.postgres
def test_nothing_rides_past_an_event_that_the_site_holds(transactional_db):
    head, ride = claim_a_line(4)
    riders = []

    def elsewhere():
        riders.extend(ride())
        database().connection.close()

    with transaction.atomic():
        OutboxEvent.objects.select_for_update().get(id=head.id + 2)
        (thread := threading.Thread(target=elsewhere)).start()
        join(thread, 20)

    assert [rider.id for rider in riders] == [head.id + 1]
    assert [(attempts, token) for _, attempts, token, _ in rows()[2:]] == [(0, None)] * 2


@pytest.mark.once
def test_only_the_event_that_crashes_or_hangs_its_batch_goes_dead(transactional_db, site):
    for topic in ("crashes", "hangs"):
        outbox.publish_many(topic, ["poison", "fine"], ordering_key=topic)

    site.configure(jobs=Path(__file__).with_name("sitecode") / "batches.py").start("runscheduler")

    wait_for_states(done=2, dead=2, timeout=90)
    assert [row[:2] for row in rows()] == [("dead", 2), ("done", 1)] * 2
    assert "timed out" in outbox.find(topic="hangs", state="dead").get().reason
