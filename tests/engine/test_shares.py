"""Whose turn it is. A real worker claims from the real database, but the test says how long each event takes."""

from collections import Counter
from datetime import timedelta
from math import inf

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_durable_sched import outbox
from django_durable_sched.engine.processes.heartbeat import Heartbeat, new_id
from django_durable_sched.engine.worker import loop, pace
from django_durable_sched.engine.worker.claiming import claimer, directory, limiter, order
from django_durable_sched.engine.worker.executors import base
from django_durable_sched.engine.worker.loop import Worker
from django_durable_sched.engine.worker.outcomes import DONE
from django_durable_sched.models import OutboxEvent
from django_durable_sched.store import database
from django_durable_sched.store.queue import ready

pytestmark = pytest.mark.django_db


class Threads(base.Executor):
    """Threads on a clock of their own. An event takes as many seconds as its payload says."""

    def __init__(self, size):
        super().__init__(database(), size, lambda: None)
        self.time, self.queue, self.running, self.started = 0.0, [], [], []
        self.worker = Worker(self.db, Heartbeat(self.db, new_id(), "worker", ["default", "mail"]), self)
        self.worker._inline = False  # it looks for work as a real one does

    def run(self, seconds):
        """Return the claims that started in that time."""
        end, before = self.time + seconds, len(self.started)
        while self.time < end:
            self.worker.store_outcomes()
            progress = self.worker.poll().progress
            while self.queue and len(self.running) < self.size:
                work = self.queue.pop(0)
                self.started.append(work.claim)
                self.running.append((self.time + float(work.claim.payload), work.claim.id, work))
            if self.running and not (progress and self.idle):
                self.running.sort()
                self.time, _, work = self.running.pop(0)
                self._end(work, DONE, float(work.claim.payload))
            elif not progress:
                self.time += 0.1
        return self.started[before:]

    def close(self):
        pass

    def _start(self, batch):
        self.queue += batch

    def _withdraw(self):
        return []


@pytest.fixture
def threads(monkeypatch):
    outbox.handler("work*")(print)

    def make(size):
        executor = Threads(size)
        # Another connection would not see the test's rows.
        monkeypatch.setattr(executor.worker._writer, "_hand_over", lambda least: None)
        for module in (base, claimer, directory, limiter, loop, order, pace):
            monkeypatch.setattr(module, "monotonic", lambda: 1000 + executor.time)
        return executor

    return make


def shares(claims, of):
    seconds = Counter()
    for claim in claims:
        seconds[of(claim)] += float(claim.payload)
    return {who: pytest.approx(used / sum(seconds.values()), abs=0.07) for who, used in seconds.items()}


@pytest.mark.parametrize("other", [{"tenant": "globex"}, {"queue": "mail"}, {"topic": "work.other"}])
def test_an_event_beside_a_flood_starts_within_a_second(threads, other):
    outbox.publish_many("work", [0.2] * 500, tenant="acme")
    first = outbox.publish(**{"topic": "work", "payload": 0.2, "tenant": "acme", **other})
    pool = threads(4)
    assert first.id in [claim.id for claim in pool.run(0.99)]

    later = outbox.publish(**{"topic": "work", "payload": 0.2, "tenant": "acme", **other})

    assert later.id in [claim.id for claim in pool.run(0.25)]


@pytest.mark.parametrize("size", [1, 3])
def test_tenants_share_thread_time_however_long_their_events_are(threads, size):
    outbox.publish_many("work", [0.2] * 100, tenant="slow")
    outbox.publish_many("work", [0.01] * 1500, tenant="quick")
    pool = threads(size)
    pool.run(1)

    claims = pool.run(10 / size)

    assert shares(claims, lambda claim: claim.tenant) == {"slow": 0.5, "quick": 0.5}
    assert all(ids == sorted(ids) for who in ("slow", "quick") for ids in [[c.id for c in claims if c.tenant == who]])


def test_a_tenant_gains_nothing_by_many_topics_which_share_its_half(threads):
    for topic in ("work.a", "work.b"):
        outbox.publish_many(topic, [0.1] * 100, tenant="acme")
    outbox.publish_many("work.c", [0.1] * 100, tenant="globex")
    pool = threads(2)
    pool.run(1)

    assert shares(pool.run(4), lambda claim: claim.topic) == {"work.a": 0.25, "work.b": 0.25, "work.c": 0.5}


@pytest.mark.parametrize(("count", "size"), [(1, 4), (3, 3), (3, 8)])
def test_tenants_take_turns_under_a_limit_that_they_share(threads, count, size):
    outbox.handler("work.limited", concurrency=count)(print)
    for tenant in ("flood", "other"):
        outbox.publish_many("work.limited", [0.05] * 200, tenant=tenant)
    pool = threads(size)
    assert "other" in [claim.tenant for claim in pool.run(0.9)]

    assert shares(pool.run(1.5), lambda claim: claim.tenant) == {"flood": 0.5, "other": 0.5}


def test_a_higher_priority_still_goes_first(threads):
    outbox.publish_many("work", [0.1] * 40, tenant="acme", priority=1)
    outbox.publish_many("work", [0.1] * 5, tenant="globex")

    assert [claim.tenant for claim in threads(2).run(9)] == ["acme"] * 40 + ["globex"] * 5


def test_a_tenant_that_had_the_worker_to_itself_is_not_punished_for_it(threads):
    outbox.publish_many("work", [30] * 40, tenant="acme")
    pool = threads(2)
    pool.run(300)
    outbox.publish_many("work", [30] * 40, tenant="globex")

    assert shares(pool.run(240), lambda claim: claim.tenant) == {"acme": 0.5, "globex": 0.5}


def test_short_work_runs_oldest_first(threads):
    events = [outbox.publish("work", 0.01, tenant=tenant) for tenant in "aaaabbabaaacabbbbaca"]

    assert [claim.id for claim in threads(2).run(1)] == [event.id for event in events]


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(directory, "FEW", 4)
    monkeypatch.setattr(directory, "PAGE", 10)


@pytest.mark.usefixtures("small_pages")
def test_among_more_tenants_than_a_look_reads_each_has_a_turn_before_any_has_many(threads):
    for n in range(50):
        outbox.publish_many("work", [0.1] * 40, tenant=f"t{n}")
    pool = threads(4)
    pool.run(0.7)

    turns = Counter(claim.tenant for claim in pool.run(2.5))

    assert (len(turns), max(turns.values())) in [(50, 2), (50, 3)]


@pytest.mark.usefixtures("small_pages")
def test_a_simulation_keeps_the_order_of_age_among_many_lanes(sim, runs):
    events = [outbox.publish("work", tenant=f"t{n * 7 % 31}") for n in range(93)]

    sim.drain()

    assert [event.id for event in runs] == [event.id for event in events]


@pytest.mark.usefixtures("small_pages")
def test_an_event_that_a_handler_publishes_among_many_lanes_keeps_its_place(sim):
    seen = []

    @outbox.handler("work")
    def work(event):
        seen.append(event.id)
        if event.payload:
            outbox.publish("work", tenant=event.tenant)

    for n in range(10):
        outbox.publish("work", n == 2, tenant=f"t{n}")
    sim.drain()

    assert (len(seen), seen) == (11, sorted(seen))


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize("held_by", ["time", "pause", "rate", "concurrency"])
def test_lanes_that_cannot_start_cost_a_claim_nothing(threads, monkeypatch, held_by):
    limits = {"rate": [outbox.Rate(1, per=3600, by="tenant")], "concurrency": [outbox.Concurrency(1)]}
    outbox.handler("work.held", limits=limits.get(held_by, ()))(print)
    if held_by == "pause":
        outbox.pause(topic="work.held")
    for n in range(60):
        seconds = 9999 if held_by == "concurrency" else 0.001
        outbox.publish_many("work.held", [seconds] * 2, tenant=f"t{n}", delay=timedelta(days=held_by == "time"))
    pool = threads(2)
    pool.run(0.001)
    for _ in range(100):
        pool.time += 0.01
        pool.running.sort(reverse=True)
        while pool.running and float(pool.running[-1][2].claim.payload) < 1:
            pool._end(pool.running.pop()[2], DONE, 0.001)
        pool.running += [(9999, work.claim.id, work) for work in pool.queue]
        pool.queue.clear()
        pool.worker.store_outcomes()
        pool.worker.poll()
    monkeypatch.setattr(pool.worker._claimer.directory, "_sweep_at", float("inf"))
    monkeypatch.setattr(pool.worker._claimer.limiter, "_by_timer", [])
    read, look = [], ready.look
    monkeypatch.setattr(ready, "look", lambda db, pages, **options: read.extend(pages) or look(db, pages, **options))
    event = outbox.publish("work", 0.1)

    with CaptureQueriesContext(connection) as statements:
        pool.worker.poll()

    assert [work.claim.id for work in pool.queue] == [event.id]
    assert not [page for page in read if page.high.startswith("work")]
    assert len(statements) == 3  # the look, the newest events and the claim


@pytest.mark.usefixtures("small_pages")
def test_the_sweep_finds_an_old_event_that_is_retried_among_many_lanes(threads):
    old = outbox.publish("work", 0.1, tenant="t5")
    outbox.cancel(old.id)
    for n in range(60):
        outbox.publish(f"work.{n}", 0.1, delay=timedelta(days=1))
    pool = threads(2)
    assert pool.run(2) == []

    outbox.retry(old.id)

    assert [claim.id for claim in pool.run(2)] == [old.id]


@pytest.fixture
def slow_reads(monkeypatch):
    """Every read of the lanes counts as slow, as beside an old snapshot."""
    monkeypatch.setattr(directory, "_SLOW", -1)


@pytest.mark.usefixtures("slow_reads")
def test_while_reads_are_slow_new_events_and_old_ones_that_come_back_are_all_found(threads):
    pool, old = threads(2), outbox.publish("work", 0.1, run_at=database().now() - timedelta(hours=1))
    outbox.cancel(old.id)
    outbox.publish_many("work", [0.1] * 20)
    assert len(pool.run(2)) == 20
    assert pool.worker._claimer.directory.slow

    later = [outbox.publish("work", 0.1), outbox.publish("work", 0.1, run_at=old.run_at), outbox.publish("work.b", 0.1)]
    assert {claim.id for claim in pool.run(2)} == {event.id for event in later}
    OutboxEvent.objects.filter(id=old.id).update(state="pending", finished_at=None)  # as another node's rescue would

    assert [claim.id for claim in pool.run(2)] == [old.id]


@pytest.mark.postgres
@pytest.mark.usefixtures("slow_reads")
def test_while_reads_are_slow_only_the_sweep_steps_over_finished_events(threads):
    # The test's own transaction keeps their index entries, as an old snapshot does.
    pool, entries = threads(2), "SELECT pg_stat_get_xact_tuples_returned('sched_event_pending'::regclass)"
    outbox.publish_many("work", [0.0001] * 2000, run_at=database().now() - timedelta(minutes=1))
    assert len(pool.run(2)) == 2000
    pool.worker._claimer.directory._sweep_at = inf
    [(before,)] = database().query(entries)

    outbox.publish_many("work", [0.1] * 10)

    assert len(pool.run(2)) == 10
    assert 10 <= database().query(entries)[0][0] - before < 1000


def test_a_backlog_of_quick_events_is_claimed_with_few_looks_and_still_heeds_a_pause(threads, monkeypatch):
    def look(*args, **kwargs):
        looks.append(pool.time)
        pool.time += 0.002
        return real(*args, **kwargs)

    pool, looks, real = threads(2), [], ready.look
    outbox.handler("work.once", max_attempts=1)(print)
    outbox.publish_many("work.once", [0.0005] * 400)
    monkeypatch.setattr(order, "SHORT", 0)
    monkeypatch.setattr(ready, "look", look)

    assert len(pool.run(0.05)) > 10 * len(looks) > 0
    outbox.pause(topic="work.once")
    pool.run(0.025)

    assert pool.run(1) == []
    assert OutboxEvent.objects.filter(state="pending").exists()


def test_a_worker_whose_quick_events_begin_to_hang_claims_no_more(threads):
    pool = threads(2)
    pool._withdraw = lambda: [pool.queue.pop() for _ in range(len(pool.queue))]
    outbox.publish_many("work", [0.00001] * 3500)
    pool.run(0.001)
    assert pool.load > 1000  # it has claimed ahead
    pool.filled_at = 0  # long ago, and nothing has ended since
    pool.running += [(inf, 0, pool.queue.pop()) for _ in range(2 - len(pool.running))]

    pool.worker.store_outcomes()

    assert not pool.worker.poll().progress
    assert OutboxEvent.objects.filter(state="running").count() == 2


@pytest.mark.usefixtures("slow_reads")
def test_a_stalled_database_does_not_put_the_sweep_off_for_long(threads, monkeypatch):
    def stalling(*args, **kwargs):
        pool.time += 10
        return real(*args, **kwargs)

    pool, real, old = threads(2), ready.look, outbox.publish("work", 0.1)
    outbox.cancel(old.id)
    outbox.publish_many("nobody", range(40))
    with monkeypatch.context() as patch:
        patch.setattr(ready, "look", stalling)
        pool.run(50)

    outbox.retry(old.id)

    assert [claim.id for claim in pool.run(11)] == [old.id]
