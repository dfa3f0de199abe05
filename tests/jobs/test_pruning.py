"""Maintenance deletes old history, and nothing that is still needed."""

import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.models import Job, OutboxEvent
from django_durable_sched.schedules import Monthly, Once
from django_durable_sched.store import database
from django_durable_sched.store.retention import pruning
from tests.support.engine import prune
from tests.support.stories import rows, states

from .helpers import HOURLY, at, times

pytestmark = pytest.mark.usefixtures("sim", "runs")


def stored_jobs():
    return sorted(Job._base_manager.values_list("name", flat=True))


def test_finished_events_are_kept_14_days_dead_ones_90_and_unfinished_ones_for_ever(sim):
    @outbox.handler("doomed")
    def doomed(event):
        raise outbox.Abort("no")

    for topic in ("work", "doomed", "unhandled"):
        outbox.publish(topic)
    outbox.cancel(outbox.publish("work").id)

    sim.advance(days=14)
    assert states() == {"done": 1, "cancelled": 1, "dead": 1, "pending": 1}
    sim.advance(seconds=1)
    assert states() == {"dead": 1, "pending": 1}
    sim.advance(days=76)
    assert states() == {"pending": 1}


def test_a_job_goes_once_it_is_over_and_its_events_have_gone(settings, sim):
    settings.DURABLE_SCHED = {"EXTERNAL_TOPICS": ["unhandled"]}
    jobs.create("completed", Once(at()), "work")
    jobs.create("still pending", Once(at()), "unhandled")
    jobs.create("paused", HOURLY, "work", paused=True)
    jobs.create("deleted", HOURLY, "work")
    jobs.delete("deleted")

    sim.advance(days=14)
    assert len(stored_jobs()) == 4
    sim.advance(seconds=1)
    assert stored_jobs() == ["paused", "still pending"]


def test_it_works_in_small_batches(sim, monkeypatch):
    monkeypatch.setattr(pruning, "PRUNE_BATCH", 4)
    jobs.apply(jobs.Spec(f"job-{n}", Once(at()), "work") for n in range(9))
    sim.advance()
    sim.outage(days=15)

    assert [size for size in prune(database()) if size][:8] == [4, 4, 4, 4, 2, 4, 4, 1]
    assert (stored_jobs(), OutboxEvent.objects.count()) == ([], 0)


@pytest.mark.parametrize("keep_days_later", [14, 365])
def test_a_once_that_ran_and_was_pruned_does_not_run_again(settings, sim, runs, keep_days_later):
    reminder = jobs.Spec("remind", Once(at(hours=1)), "work")
    jobs.apply([reminder])
    sim.advance(days=15)
    assert stored_jobs() == []
    settings.DURABLE_SCHED = {"KEEP_FINISHED": keep_days_later * 86_400}

    [job] = jobs.apply([reminder])

    sim.advance()
    assert (len(runs), job.status, rows()) == (1, "completed", [("missed", "2026-10-05T01:00:00Z", 0)])
    assert "may have run" in job.events.get().reason


def test_pruning_a_month_that_has_just_ended_does_not_write_off_a_recent_once(sim, runs):
    jobs.create("invoice", Monthly(6, "09:00"), "work")
    sim.advance(days=28, hours=12)
    assert rows() == []

    jobs.create("remind", Once(at(days=28, hours=11)), "work")

    sim.advance()
    assert times(runs)[1:] == [at(days=28, hours=11)]


def test_a_once_that_waited_out_a_long_outage_still_runs(sim, runs):
    jobs.create("remind", Once(at(hours=1)), "work")

    sim.outage(days=100)
    sim.advance()

    assert times(runs) == [at(hours=1)]
