"""Events that would wait for ever, or stay under suspicion, go on."""

import time
from datetime import timedelta

import pytest
from django.db import OperationalError, connection

from django_durable_sched import outbox
from django_durable_sched.engine.processes.heartbeat import Heartbeat
from django_durable_sched.models import OutboxEvent
from django_durable_sched.store.queue import leases, ordering
from tests.support.stories import reloaded, wait_for_states


@pytest.mark.parametrize("deleted", [1, 3])
def test_a_line_goes_on_when_the_site_deletes_its_first_events(sim, runs, monkeypatch, deleted):
    monkeypatch.setattr(ordering, "BATCH", 4)
    for key in "abc":
        outbox.publish("work", "first", ordering_key=key, run_at=sim.now + timedelta(days=9))
        outbox.publish_many("work", range(5), ordering_key=key)
    sim.drain()
    line = OutboxEvent.objects.filter(ordering_key="c").order_by("id")
    OutboxEvent.objects.filter(id__in=[event.id for event in line[:deleted]]).delete()

    sim.advance(seconds=1)

    assert [event.payload for event in runs] == list(range(deleted - 1, 5))


def test_suspicion_ends_with_an_ordinary_failure_or_a_manual_retry(lenient_sim):
    outbox.handler("fails")(lambda event: 1 / 0)
    failing, cancelled = outbox.publish("fails"), outbox.publish("unhandled")
    OutboxEvent.objects.update(isolated=True)
    outbox.cancel(cancelled.id)

    lenient_sim.drain()
    outbox.retry(cancelled.id)

    assert [(reloaded(event).state, event.isolated) for event in (failing, cancelled)] == [("pending", False)] * 2


def test_a_claim_whose_answer_is_lost_kills_no_event(start_worker, monkeypatch):
    calls, claim, lost = [], leases.claim, []

    def lose_the_first_answer(*args, **kwargs):
        claims = claim(*args, **kwargs)
        if not lost:
            lost.extend(claims)
            raise OperationalError("the server closed the connection")
        return claims

    monkeypatch.setattr(leases, "claim", lose_the_first_answer)
    outbox.handler("charge", max_attempts=1)(lambda event: calls.append(event.attempt))
    outbox.publish("charge")

    start_worker()

    wait_for_states(done=1, timeout=20)  # less than a lease
    assert (len(lost), calls) == (1, [1])


def test_a_topic_that_ends_in_the_last_character_is_claimed(sim):
    calls = []
    outbox.handler("w.*")(calls.append)
    outbox.publish("w." + "\U0010ffff" * 198)

    assert sim.drain() == 1


def test_only_the_last_hundred_errors_are_kept(lenient_sim):
    outbox.handler("fails", max_attempts=103, backoff=0)(lambda event: 1 / 0)
    event = outbox.publish("fails")

    lenient_sim.drain()

    assert [error["attempt"] for error in reloaded(event).errors] == list(range(4, 104))


@pytest.mark.postgres
def test_a_handler_that_reads_a_copy_slowly_keeps_its_connection(start_worker, settings, caplog):
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"WORKER_LEASE": 0.6}

    @outbox.handler("export", max_attempts=1)
    def export(event):
        with connection.cursor() as cursor, cursor.copy("COPY (SELECT generate_series(1, 3)) TO STDOUT") as copy:
            for _ in copy.rows():
                time.sleep(0.5)  # the watchdog's patience is 0.4 s
        connection.cursor().execute("SELECT 1")

    outbox.publish("export")
    start_worker()

    wait_for_states(done=1)
    assert "no answer" not in caplog.text


def test_a_lane_is_not_forgotten_when_the_database_fails_as_it_comes_due(start_worker, runs, settings, monkeypatch):
    failures = [OperationalError("the server closed the connection")]

    def peers(heartbeat):
        if failures:
            raise failures.pop()
        return [heartbeat.node]

    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"APP_VERSION": "2"}
    monkeypatch.setattr(Heartbeat, "peers", peers)
    outbox.publish("work", delay=1)

    start_worker()

    wait_for_states(done=1, timeout=20)
    assert failures == []
