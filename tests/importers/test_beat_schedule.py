"""Entries of the Celery app's `beat_schedule`."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from celery.beat import BeatLazyFunc
from celery.schedules import crontab, schedule
from django.core.management import CommandError

from django_durable_sched import jobs
from django_durable_sched.schedules import Cron
from tests.support.stories import MONDAY

from .conftest import flat, sched


def test_entries_are_imported_on_a_site_that_has_no_beat_tables(app, import_beat, sent, sim):
    app.conf.update(timezone="Asia/Tokyo", beat_cron_starting_deadline=600)
    app.conf.beat_schedule = {
        "a": {"task": "t", "schedule": crontab(range(0, 60, 20), 9, "mon"), "args": (1,), "options": {"expires": 5}},
        "b": {"task": "t", "schedule": 90.0},
    }
    import_beat("--apply")
    a, b = jobs.find()
    assert (a.schedule, a.catch_up) == (Cron("0,20,40 9 * * mon", "Asia/Tokyo"), timedelta(minutes=10))
    assert a.payload == {"args": [1], "kwargs": {}, "options": {"expires": 5}}
    assert b.next_fire_at == MONDAY + timedelta(seconds=90)


def test_entries_that_a_signal_adds_are_found(app, import_beat, sent, sim):
    @app.on_after_finalize.connect(weak=False)
    def add(sender, **kwargs):
        sender.add_periodic_task(10, sender.signature("t", args=["x"]), name="late")

    import_beat("--apply")
    assert jobs.get("late").payload["args"] == ["x"]


def test_an_entry_and_the_row_that_beat_made_of_it_are_one_job(app, beat, import_beat, sent, sim):
    from django_celery_beat.schedulers import ModelEntry

    app.conf.beat_schedule = {"a": {"task": "t", "schedule": timedelta(hours=2), "options": {"countdown": 5}}}
    ModelEntry.from_entry("a", app=app, **app.conf.beat_schedule["a"])
    beat.PeriodicTask.objects.update(last_run_at=MONDAY - timedelta(hours=1))
    report = flat(import_beat("--apply", "--disable-source"))
    assert "not carried over: countdown" in report
    assert "differs" not in report
    assert [job.next_fire_at for job in jobs.find()] == [MONDAY + timedelta(hours=1)]
    # Beat writes the entry over the row each time that it starts.
    assert not ModelEntry.from_entry("a", app=app, **app.conf.beat_schedule["a"]).model.enabled


def test_an_entry_wins_over_a_row_that_was_edited(app, beat, import_beat, sent, sim):
    app.conf.beat_schedule = {"a": {"task": "t", "schedule": crontab(0, 3)}}
    beat.PeriodicTask.objects.create(name="a", task="t", crontab=beat.CrontabSchedule.objects.create(hour="4"))
    assert "Its row differs from its beat_schedule entry" in flat(import_beat("--apply"))
    assert jobs.get("a").schedule == Cron("0 3 * * *")


@pytest.mark.parametrize(
    ("zone", "seconds"),
    [
        ("UTC", 30),
        ("Europe/Berlin", 7 * 60),
        ("Europe/Berlin", 5 * 3600),
        ("Asia/Kolkata", 3600),
        ("Europe/Berlin", 86400),
        ("America/Lima", 7 * 86400),
        ("Europe/Berlin", 7 * 86400),
        ("Asia/Tokyo", 3 * 86400),
    ],
)
def test_a_relative_interval_fires_when_celery_would(app, import_beat, sent, sim, zone, seconds):
    sim.advance(minutes=17, seconds=23)
    app.conf.update(timezone=zone, beat_schedule={"a": {"task": "t", "schedule": seconds, "relative": True}})
    import_beat("--apply")
    last = sim.now
    celerys = schedule(seconds, relative=True, nowfun=lambda: last, app=app)
    for fire in jobs.get("a").schedule.upcoming(sim.now, 120):
        last += celerys.remaining_estimate(last.astimezone(ZoneInfo(zone)))
        assert fire == last


def test_a_relative_interval_that_a_clock_change_would_move_is_left_out(app, import_beat, sent, sim):
    app.conf.timezone = "Europe/Berlin"
    app.conf.beat_schedule = {"a": {"task": "t", "schedule": schedule(timedelta(days=3), relative=True)}}
    assert "when the clocks change in Europe/Berlin" in flat(import_beat("--apply"))
    assert not jobs.find()


def test_a_row_is_never_relative(app, beat, import_beat, sent, sim):
    from django_celery_beat.schedulers import ModelEntry

    app.conf.beat_schedule = {"a": {"task": "t", "schedule": timedelta(hours=2), "relative": True}}
    assert not ModelEntry.from_entry("a", app=app, **app.conf.beat_schedule["a"]).schedule.relative
    beat.PeriodicTask.objects.update(last_run_at=MONDAY - timedelta(minutes=10))
    assert "ignores relative=True" in import_beat("--apply")
    assert jobs.get("a").next_fire_at == MONDAY + timedelta(minutes=110)


class OnHolidays(crontab):
    pass


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"schedule": OnHolidays()}, "runs code of its own"),
        ({"schedule": crontab(nowfun=lambda: MONDAY)}, "runs code of its own"),
        ({"schedule": 5400, "relative": True}, "rounds each run down to the hour"),
        ({"schedule": 60, "args": [BeatLazyFunc(int)]}, "not JSON"),
        ({"schedule": 60, "options": {"link": {"task": "other"}}}, "does not pass these options on: link"),
        ({"schedule": 60, "task": None}, "names no task"),
        ({}, "has no schedule"),
    ],
)
def test_an_entry_whose_meaning_cannot_be_kept_is_left_out(app, import_beat, sent, sim, entry, reason):
    app.conf.beat_schedule = {"a": {"task": "t", **entry}}
    assert reason in flat(import_beat("--apply"))
    assert not jobs.find()


def test_an_app_that_cannot_be_found_is_an_error(db):
    with pytest.raises(CommandError, match=r"'no\.such'.*--celery-app"):
        sched("import-beat", "--celery-app", "no.such")
