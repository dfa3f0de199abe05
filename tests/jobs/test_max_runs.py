"""`max_runs`: a job ends after so many fires."""

import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.schedules import Daily, Every
from tests.support.stories import MONDAY, reloaded, rows


def test_ten_times_is_ten_whatever_is_missed_triggered_or_backfilled(sim, runs):
    job = jobs.create("report", Daily("09:00"), "work", max_runs=10, catch_up=60)
    sim.advance(days=2)
    sim.outage(days=3)
    sim.advance()
    jobs.trigger("report"), jobs.backfill("report", MONDAY, sim.now)
    sim.advance(days=8)

    assert (reloaded(job).status, job.runs, len(runs)) == ("completed", 10, 10 + 1 + 3)


def test_a_skipped_fire_does_not_count(sim):
    outbox.handler("slow")(lambda event: event.sleep("work", 90))
    job = jobs.create("slow", Every(minutes=1), "slow", overlap="skip", max_runs=2)

    sim.advance(minutes=10)

    assert ([state for state, _, _ in rows()], reloaded(job).status) == (["done", "skipped", "done"], "completed")


@pytest.mark.parametrize("edited", [False, True])
def test_a_backlog_stops_at_the_limit(sim, runs, edited):
    job = jobs.create("each", Every(minutes=1), "work", missed="all", max_runs=3)
    sim.outage(hours=1)
    if edited:
        jobs.update("each", schedule=Every(minutes=2))

    sim.advance(hours=1)

    assert ([run.scheduled_for.minute for run in runs], reloaded(job).status) == ([1, 2, 3], "completed")


def test_lowering_completes_and_raising_revives_from_now(sim, runs):
    jobs.create("each", Every(hours=1), "work")
    sim.advance(hours=3)
    assert jobs.update("each", max_runs=2).status == "completed"
    sim.advance(hours=3)
    assert jobs.update("each", max_runs=3, schedule=Every(minutes=60, start=MONDAY)).status == "completed"

    assert jobs.update("each", max_runs=5).status == "active"
    sim.advance(hours=5)
    assert [run.scheduled_for.hour for run in runs] == [1, 2, 3, 7, 8]
    assert jobs.update("each", max_runs=None).status == "active"


def test_an_occurrence_that_a_backfill_used_does_not_count(sim, runs):
    jobs.create("each", Every(hours=1), "work", missed="all", max_runs=2, paused=True)
    sim.advance(minutes=150)
    jobs.backfill("each", MONDAY.replace(hour=1), sim.now)
    jobs.resume("each")

    sim.advance(hours=5)

    assert sorted(run.scheduled_for.hour for run in runs) == [1, 2, 3]


def test_a_declared_job_stays_completed_when_its_history_is_pruned(sim):
    ran = []
    jobs.scheduled(Daily("09:00"), name="twice", max_runs=2)(ran.append)

    sim.advance(days=40)

    assert len(ran) == 2


@pytest.mark.parametrize("value", [0, -1, 1.5, "3", True])
def test_it_must_be_a_count(db, runs, value):
    with pytest.raises(InvalidInput, match="max_runs must be a whole number from 1"):
        jobs.create("each", Every(hours=1), "work", max_runs=value)
