"""A stored rule that no longer resolves."""

import pytest
from django.db import connection

from django_durable_sched import jobs, outbox
from django_durable_sched._core import codec
from django_durable_sched.schedules import Cron, Daily
from tests.support.stories import reloaded, rows

from .helpers import HOURLY, at, audit, set_stored_rule, times, writes_nothing

GONE = {"kind": "cron", "expression": "0 * * * *", "timezone": "Mars/Olympus"}


@pytest.fixture
def job(sim, runs):
    """Due at 01:00, and unreadable."""
    job = jobs.create("broken", Cron("0 * * * *"), "work")
    set_stored_rule("broken", GONE)
    return job


@pytest.mark.parametrize("data", [GONE, {"kind": "sundial"}, [], "text", 7], ids=str)
def test_it_holds_up_no_other_job(sim, runs, job, data):
    set_stored_rule("broken", data)
    jobs.create("healthy", HOURLY, "work")

    sim.advance(hours=2)

    assert [event.job_name for event in runs] == ["healthy", "healthy"]
    assert reloaded(job).status == "dead"


def test_it_is_retried_with_backoff_and_dies_on_the_fifth_failure(sim, job, caplog):
    deaths = []
    outbox.handler("sched.job.dead")(deaths.append)

    sim.advance(days=1)

    tries = [record.created - at(hours=1).timestamp() for record in caplog.records if "cannot be read" in record.msg]
    assert tries == [0, 60, 180, 420, 900]
    assert (reloaded(job).status, job.next_fire_at, rows()) == ("dead", at(hours=1), [])
    [death] = deaths
    assert death.payload.items() >= {"job_id": job.id, "name": "broken", "attempts": 5}.items()
    assert (death.payload["reason"], death.payload["actor"]) == ("cron_unresolvable", "scheduler")


def test_a_rule_that_resolves_again_fires_the_occurrence_that_it_kept(sim, runs, job):
    sim.advance(hours=1, minutes=5)

    set_stored_rule("broken", job.schedule_data)

    sim.advance(minutes=2)
    assert (times(runs), reloaded(job).failures) == ([at(hours=1)], 0)


def test_resume_revives_it_with_what_it_owed(sim, runs, job):
    sim.advance(hours=1.5)
    set_stored_rule("broken", job.schedule_data)

    assert jobs.resume("broken").status == "active"

    sim.advance()
    assert times(runs) == [at(hours=1)]


def test_resumed_too_soon_it_gets_five_more_tries(sim, job):
    sim.advance(hours=2)

    jobs.resume("broken")

    sim.advance(minutes=14)
    assert reloaded(job).status == "active"
    sim.advance(minutes=1)
    assert (reloaded(job).status, len(audit("dead"))) == ("dead", 2)


def test_a_new_rule_revives_it_and_records_what_it_owed(sim, job):
    sim.advance(hours=2)

    assert jobs.update("broken", schedule=Daily("09:00")).status == "active"

    sim.advance(hours=7)
    assert rows() == [("missed", "2026-10-05T01:00:00Z", 0), ("done", "2026-10-05", 0)]


def test_nothing_else_revives_it(sim, job):
    sim.advance(hours=2.5)
    set_stored_rule("broken", job.schedule_data)

    with writes_nothing():
        jobs.update("broken", paused=False)
    jobs.backfill("broken", at(), at(hours=2))
    jobs.update("broken", priority=1, cancel_pending=True)

    assert reloaded(job).status == "dead"


def test_it_can_be_triggered_paused_and_deleted(sim, job):
    sim.advance(hours=2)

    jobs.trigger("broken")
    jobs.pause("broken")

    assert (jobs.delete("broken"), sim.drain()) == (True, 1)


@pytest.mark.parametrize("text", ["{broken", "NaN"])
def test_a_payload_that_could_not_be_written_stays_as_it_is(sim, job, text):
    with connection.cursor() as cursor:
        cursor.execute("UPDATE durable_sched_job SET payload = %s", [text])

    sim.advance(hours=2)
    jobs.pause("broken")

    assert str(reloaded(job).payload).lower() == text.lower()
    assert not isinstance(jobs.update("broken", payload=[1]).payload, codec.Unreadable)
