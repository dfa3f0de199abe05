"""Limits among real workers, by the database's clock."""

import threading
from collections import defaultdict
from datetime import timedelta

from django_durable_sched import outbox
from django_durable_sched.models import OutboxEvent
from django_durable_sched.outbox import Concurrency, Rate
from django_durable_sched.store import database
from tests.support.stories import reloaded, states, wait_for_states
from tests.support.waiting import join, wait_until


def test_three_workers_together_keep_to_each_tenants_rate(start_worker):
    outbox.handler("call", limits=[Rate(5, per=0.3, by="tenant")])(lambda event: None)
    for tenant in "ab":
        outbox.publish_many("call", range(20), tenant=tenant)

    for _ in range(3):
        start_worker()

    wait_for_states(done=40)
    starts = defaultdict(list)
    for event in OutboxEvent.objects.order_by("started_at"):
        starts[event.tenant].append(event.started_at)
    gaps = [later - earlier for times in starts.values() for earlier, later in zip(times, times[5:], strict=False)]
    assert min(gaps) >= timedelta(seconds=0.3)
    assert set(OutboxEvent.objects.values_list("attempts", flat=True)) == {1}


def test_each_tenant_reaches_its_concurrency_and_no_more(start_worker):
    gate = threading.Event()
    outbox.handler("call", limits=[Concurrency(lambda tenant: len(tenant), by="tenant")])(lambda event: gate.wait(60))
    for tenant in ("a", "bb", "ccc"):
        outbox.publish_many("call", range(6), tenant=tenant)
    workers = [start_worker(threads=4) for _ in range(2)]

    wait_for_states(running=6, pending=12)
    join(start_worker(stop_when_idle=True))
    running = sorted(OutboxEvent.objects.filter(state="running").values_list("tenant", flat=True))
    gate.set()

    wait_for_states(done=18)
    assert (running, all(worker.is_alive() for worker in workers)) == (["a", "bb", "bb", "ccc", "ccc", "ccc"], True)


def test_count_functions_that_hang_hold_only_their_tenants(start_worker):
    gate = threading.Event()
    outbox.handler("call", limits=[Concurrency(lambda who: 1 + (who != "fine" and gate.wait(60)), by="tenant")])(print)
    for n in range(5):
        outbox.publish("call", tenant=f"stuck{n}")
    start_worker()

    outbox.publish("call", tenant="fine")

    wait_for_states(done=1, pending=5)
    gate.set()
    wait_for_states(done=6)


def test_an_event_that_expires_while_it_waits_in_a_batch_is_not_started(start_worker):
    gate, seen, db = threading.Event(), [], database()
    outbox.handler("work")(lambda event: seen.append(event.payload) or gate.wait(60))
    outbox.publish("work", "first")
    late = outbox.publish("work", "late", expires=3)
    start_worker(threads=1)
    wait_until(lambda: states().get("running") == 2 or states().get("missed"))

    wait_until(lambda: db.now() > late.expires_at)
    gate.set()

    wait_for_states(done=1, missed=1)
    assert (seen, reloaded(late).attempts) == (["first"], 0)


def test_tenants_share_a_rate_evenly(start_worker):
    outbox.handler("call", limits=[outbox.Rate(10, per=0.2)])(print)
    outbox.publish_many("call", range(5000), tenant="flood")
    outbox.publish_many("call", range(20), tenant="other")

    start_worker()

    wait_until(lambda: not outbox.find(tenant="other", state="pending").exists())
    assert outbox.find(tenant="flood", state="pending").exists()
