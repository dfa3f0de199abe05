"""What a job does about the occurrences that passed while nothing was running."""

from datetime import timedelta

import pytest

from django_durable_sched import jobs
from django_durable_sched.engine.scheduler import tick
from django_durable_sched.schedules import Cron, Daily, Every, Once, Weekly
from django_durable_sched.store import database
from tests.support.stories import reloaded, rows

from .helpers import HOURLY, at, times

pytestmark = pytest.mark.usefixtures("runs")


def test_a_digest_that_is_half_a_day_late_runs(sim):
    jobs.create("digest", Weekly("mon", "07:30"), "work")
    sim.advance(hours=7)

    sim.outage(hours=13)
    sim.advance()

    assert rows() == [("done", "2026-W41", 0)]


def test_a_digest_that_is_two_days_late_leaves_a_row_that_says_why(sim):
    job = jobs.create("digest", Weekly("mon", "07:30"), "work")

    sim.outage(days=2, hours=7.5)
    sim.advance()

    assert rows() == [("missed", "2026-W41", 0)]
    assert job.events.get().reason == "found 2d late, and catch_up is 1d"
    assert (reloaded(job).last_fired_at, job.next_fire_at) == (None, at(days=7, hours=7.5))


def test_latest_runs_once_and_counts_the_rest(sim):
    jobs.create("sync", HOURLY, "work")

    sim.outage(hours=48)
    sim.advance()

    assert rows() == [("done", "2026-10-07T00:00:00Z", 47)]


def test_all_runs_each_in_order(sim, runs):
    jobs.create("sync", HOURLY, "work", missed="all")

    sim.outage(hours=48)
    sim.advance()

    assert times(runs) == [at(hours=hours) for hours in range(1, 49)]
    assert {event.missed_count for event in runs} == {0}


@pytest.mark.parametrize("schedule", [Every(seconds=1), Cron("* * * * * *")], ids=["every", "cron"])
@pytest.mark.parametrize(("seconds", "count"), [(60, 59), (1000, 999), (1001, 1000), (1002, 1000), (31_000_003, 1000)])
def test_the_count_is_exact_up_to_a_thousand_and_the_run_is_always_the_latest(sim, runs, schedule, seconds, count):
    job = jobs.create("pulse", schedule, "work")

    sim.outage(seconds + 0.5)
    sim.advance()

    assert [(event.scheduled_for, event.missed_count) for event in runs] == [(at(seconds=seconds), count)]
    assert reloaded(job).next_fire_at == at(seconds=seconds + 1)


def test_a_long_backlog_is_fired_in_slices_and_makes_no_other_job_late(sim, monkeypatch):
    monkeypatch.setattr(tick, "MOST_ROWS", 10)
    monkeypatch.setattr(tick, "BATCH", 1)
    backlog = jobs.create("backlog", HOURLY, "work", missed="all")
    punctual = jobs.create("punctual", Once(at(hours=47.5)), "work")
    sim.outage(hours=48)

    assert [tick.tick(database()).rows for _ in range(3)] == [10, 1, 10]

    assert punctual.events.count() == 1
    sim.tick()
    assert times(backlog.events.order_by("id")) == [at(hours=hours) for hours in range(1, 49)]


@pytest.mark.parametrize(("late", "state"), [(600, "done"), (601, "missed")])
@pytest.mark.parametrize("missed", ["latest", "all"])
def test_catch_up_is_how_late_a_run_may_be(sim, missed, late, state):
    jobs.create("sync", HOURLY, "work", missed=missed, catch_up=600)

    sim.outage(3600 + late)
    sim.advance()

    assert rows() == [(state, "2026-10-05T01:00:00Z", 0)]


def test_under_all_one_row_stands_for_everything_that_is_too_late(sim):
    jobs.create("sync", HOURLY, "work", missed="all", catch_up=timedelta(hours=1.5))

    sim.outage(hours=10)
    sim.advance()

    assert [(state, count) for state, _, count in rows()] == [("missed", 7), ("done", 0), ("done", 0)]


@pytest.mark.parametrize(
    ("schedule", "missed"),
    [(Cron("0 9 * * mon"), "latest"), (Once(at(hours=9)), "latest"), (Weekly("mon", "09:00"), "all")],
    ids=["cron", "once", "all"],
)
def test_otherwise_there_is_no_limit(sim, runs, schedule, missed):
    jobs.create("report", schedule, "work", missed=missed)

    sim.outage(days=6)
    sim.advance()

    assert times(runs) == [at(hours=9)]


def test_a_job_that_ended_during_the_outage_still_runs_what_it_owed(sim):
    job = jobs.create("campaign", Daily("09:00"), "work", ends_at=at(days=2), catch_up=timedelta(days=30))

    sim.outage(days=9)
    sim.advance()

    assert (rows(), reloaded(job).status) == ([("done", "2026-10-06", 1)], "completed")
