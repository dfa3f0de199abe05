"""Running a job outside its schedule."""

import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.schedules import Daily, Every, Monthly, Weekly
from tests.support.stories import reloaded, rows

from .helpers import HOURLY, at, snapshot, times, writes_nothing

pytestmark = pytest.mark.usefixtures("sim", "runs")


def hours(*numbers):
    return [at(hours=number) for number in numbers]


@pytest.mark.parametrize("paused", [False, True])
def test_a_trigger_runs_now_uses_no_period_and_moves_nothing(sim, runs, paused):
    jobs.create("digest", Daily("09:00"), "work", payload=[1], jitter=600, paused=paused)
    [before, _] = snapshot()

    with jobs.acting_as("ada"):
        events = [jobs.trigger("digest"), jobs.trigger("digest")]

    assert sim.drain() == 2
    assert [(run.id, run.period, run.payload) for run in runs] == [(event.id, "", [1]) for event in events]
    assert runs[0].envelope().items() >= {"actor": "ada", "operation": "triggered"}.items()
    assert snapshot()[0] == before


@pytest.mark.parametrize("scheduler_is_back", [True, False])
@pytest.mark.parametrize("missed", ["latest", "all"])
def test_a_backfill_over_an_outage_adds_only_what_did_not_run(sim, runs, missed, scheduler_is_back):
    jobs.create("sync", HOURLY, "work", missed=missed)
    sim.outage(hours=48.5)
    if scheduler_is_back:
        sim.advance()

    first, again = jobs.backfill("sync", at(), sim.now), jobs.backfill("sync", at(), sim.now)

    assert jobs.get("sync").next_fire_at == at(hours=49)
    sim.advance()
    assert first == again
    assert times(first) == sorted(times(runs)) == hours(*range(1, 49))


def test_both_ends_are_left_out_and_the_job_s_window_is_kept():
    jobs.create("sync", HOURLY, "work")
    jobs.create("campaign", HOURLY, "work", starts_at=at(hours=-3), ends_at=at(hours=-2))

    assert times(jobs.backfill("sync", at(hours=-3), at())) == hours(-2, -1)
    assert times(jobs.backfill("campaign", at(hours=-9), at())) == hours(-3, -2)
    assert jobs.backfill("sync", at(hours=-1), at()) == []


def test_what_was_missed_or_skipped_runs_and_what_was_cancelled_does_not(sim, runs):
    job = jobs.create("sync", HOURLY, "work", overlap="skip", catch_up=60)
    for pause in (1.5, 0.5, 1):
        sim.outage(hours=pause)
        sim.tick()
    outbox.cancel(job.events.get(state="pending").id)
    sim.advance(minutes=1)
    with writes_nothing():
        preview = jobs.preview_backfill(reloaded(job), at(hours=-1), sim.now)

    jobs.backfill("sync", at(hours=-1), sim.now)

    sim.advance()
    assert [found.state for found in preview] == [None, "missed", "cancelled", "skipped"]
    assert sorted(times(runs)) == [found.at for found in preview if found.would_run] == hours(0, 1, 3)


def test_a_paused_job_steps_over_what_was_backfilled_even_after_it_is_pruned(sim, runs):
    jobs.create("sync", HOURLY, "work", missed="all", paused=True, ends_at=at(hours=5))
    sim.advance(hours=6)
    jobs.backfill("sync", at(hours=2), at(hours=5))
    sim.advance(days=20)
    assert rows() == []

    jobs.resume("sync")

    sim.advance()
    assert times(runs) == hours(3, 4, 1, 2, 5)


def test_what_a_backfill_left_out_of_a_pause_still_gets_its_row(sim):
    jobs.create("sync", HOURLY, "work", paused=True)
    sim.advance(hours=3.5)
    jobs.backfill("sync", at(hours=2), sim.now)

    jobs.delete("sync")

    assert rows() == [("missed", "2026-10-05T02:00:00Z", 1), ("pending", "2026-10-05T03:00:00Z", 0)]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        (at(days=-1), at(seconds=1), "is in the future"),
        (at(), at(days=-1), "is before start"),
        (at(days=-1).replace(tzinfo=None), at(), "is naive"),
        (at(seconds=-100_002), at(), "over 100,000 occurrences"),
    ],
    ids=["future", "inverted", "naive", "too many"],
)
def test_force_does_not_lift_these_refusals(start, end, message):
    jobs.create("pulse", Every(seconds=1), "work")

    with writes_nothing(), pytest.raises(InvalidInput, match=message):
        jobs.backfill("pulse", start, end, force=True)


def edited(sim):
    jobs.update("report", schedule=Daily("10:00"))


def created_again(sim):
    jobs.delete("report")
    jobs.create("report", Daily("10:00"), "work")


def pruned(sim):
    sim.advance(days=15)


@pytest.mark.parametrize(
    ("history", "message", "again"),
    [(edited, "had another schedule", 0), (created_again, "a deleted job had this name", 0), (pruned, "was pruned", 1)],
)
def test_a_time_for_which_it_cannot_tell_what_ran_needs_force(sim, history, message, again):
    jobs.create("report", Daily("09:00"), "work")
    sim.advance(days=1)
    history(sim)

    with writes_nothing(), pytest.raises(InvalidInput, match=message):
        jobs.backfill("report", at(), at(days=1))

    assert [event.period for event in jobs.backfill("report", at(), at(days=1), force=True)] == ["2026-10-05"]
    assert sim.drain() == again


def test_a_period_that_an_earlier_rule_used_is_not_backfilled_after_it_is_pruned(sim):
    jobs.create("digest", Weekly("mon", "07:30"), "work")
    sim.advance(days=1)
    jobs.update("digest", schedule=Weekly("fri", "07:30"))
    sim.advance(days=14)

    with pytest.raises(InvalidInput, match="history that may hold period 2026-W41 was pruned"):
        jobs.backfill("digest", at(days=2), sim.now)


def test_a_namesake_that_was_pruned_still_needs_force(sim):
    jobs.create("sync", HOURLY, "work", paused=True, starts_at=at(days=99))
    sim.advance(hours=5)
    jobs.delete("sync")
    sim.advance(days=15)
    jobs.create("sync", HOURLY, "work")

    with pytest.raises(InvalidInput, match="history was pruned"):
        jobs.backfill("sync", at(), at(hours=5))


def test_pruning_a_long_period_does_not_put_recent_days_out_of_reach(sim):
    jobs.create("invoice", Monthly(6, "09:00"), "work")
    sim.advance(days=29)
    assert rows() == []
    jobs.create("sync", Every(days=1), "work")

    assert len(jobs.backfill("sync", at(days=18), sim.now)) == 10


def test_a_missed_run_that_is_backfilled_has_waited_only_since_the_backfill(sim):
    job = jobs.create("sync", HOURLY, "work", catch_up=60)
    sim.outage(hours=1.5)
    sim.tick()
    missed = job.events.get(state="missed")
    sim.outage(minutes=20)

    [event] = jobs.backfill("sync", at(minutes=30), sim.now)

    assert (event.id, event.state, event.created_at) == (missed.id, "pending", sim.now)
