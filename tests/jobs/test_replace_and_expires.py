"""Fires that are no longer worth running."""

import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.engine.scheduler import tick
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.schedules import Every, Once
from django_durable_sched.store import database
from tests.support.stories import reloaded, rows

from .helpers import HOURLY, at


def states():
    return [state for state, _, _ in rows()]


def test_a_new_fire_replaces_those_that_have_not_started(sim, runs):
    jobs.create("sync", HOURLY, "work", overlap="replace")
    outbox.pause(topic="work")
    sim.advance(hours=3)

    outbox.resume(topic="work")
    sim.drain()

    assert states() == ["skipped", "skipped", "done"]


def test_it_waits_behind_one_that_has_started(sim):
    @outbox.handler("work")
    def work(event):
        if event.scheduled_for == at(hours=1) and sim.now < at(hours=3, minutes=30):
            raise outbox.Snooze(600)

    jobs.create("sync", HOURLY, "work", overlap="replace")
    sim.advance(hours=3, minutes=1)
    assert states() == ["pending", "skipped", "pending"]

    sim.advance(minutes=40)

    assert states() == ["done", "skipped", "done"]


def test_triggers_and_backfills_are_not_replaced(sim, runs):
    jobs.create("sync", HOURLY, "work", overlap="replace", paused=True)
    outbox.pause(topic="work")
    sim.advance(minutes=90)
    asked_for = [jobs.trigger("sync"), *jobs.backfill("sync", at(), at(minutes=90))]
    jobs.resume("sync")

    sim.advance(hours=2)

    assert [reloaded(event).state for event in asked_for] == ["pending"] * 2
    assert states() == ["pending", "pending", "skipped", "pending"]


def test_replace_does_not_go_with_running_them_all(db, runs):
    with pytest.raises(InvalidInput, match="overlap='replace' would skip"):
        jobs.create("sync", HOURLY, "work", overlap="replace", missed="all")


def test_a_fire_expires_and_a_backfill_does_not(sim, runs):
    jobs.create("sync", HOURLY, "work", expires=600)
    outbox.pause(topic="work")
    sim.advance(minutes=130)
    assert states() == ["missed", "missed"]

    jobs.backfill("sync", at(hours=-1), at(minutes=90), force=True)
    sim.advance(minutes=40)
    outbox.resume(topic="work")
    sim.drain()

    assert states() == ["done", "done", "missed"]


def test_after_an_outage_a_job_that_is_newly_due_fires_in_the_next_batch(sim, runs, monkeypatch):
    monkeypatch.setattr(tick, "BATCH", 10)
    jobs.apply([jobs.Spec(f"old-{n}", Every(minutes=1), "work") for n in range(50)])
    new = jobs.create("new", Once(at(days=1)), "work")
    sim.outage(days=1, seconds=1)

    assert tick.tick(database()).jobs == 11

    assert new.events.count() == 1
