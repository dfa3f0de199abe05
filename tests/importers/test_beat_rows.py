"""What each of a row's columns becomes."""

import json
import uuid
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django.core.management import call_command
from django.db import connection
from kombu.utils import json as kombu_json

from django_durable_sched import jobs, outbox, targets
from django_durable_sched.schedules import Cron, Once
from tests.support.stories import MONDAY, utc

from .conftest import beat_installed, flat

HOUR = timedelta(hours=1)


@pytest.fixture
def row(beat, sim):
    def create(*, every=None, at=None, crontab=None, **columns):
        if every:
            columns["interval"] = beat.IntervalSchedule.objects.create(every=every[0], period=every[1])
        elif at:
            columns |= {"clocked": beat.ClockedSchedule.objects.create(clocked_time=at), "one_off": True}
        elif "solar" not in columns:
            columns["crontab"] = beat.CrontabSchedule.objects.create(**crontab or {"minute": "0", "hour": "3"})
        return beat.PeriodicTask.objects.create(**{"name": "a", "task": "shop.report", **columns})

    return create


def test_arguments_and_routing_reach_the_broker_as_beat_sends_them(row, import_beat, app, sim):
    values = [MONDAY, uuid.UUID(int=7), Decimal("1.10"), b"\xff"]
    routing = {"queue": "reports", "exchange": "shop", "routing_key": "report", "priority": 0}
    row(args=kombu_json.dumps(values), kwargs='{"é": null}', headers='{"team": "a"}', expire_seconds=90, **routing)
    outbox.handler("celery.*")(targets.celery(app))
    import_beat("--apply")
    assert jobs.get("a").payload["options"] == {**routing, "headers": {"team": "a"}, "expires": 90}

    jobs.update("a", payload=jobs.get("a").payload | {"options": {"queue": "imported", "headers": {"team": "a"}}})
    sim.advance(hours=4)
    with app.connection_for_read() as broker, broker.SimpleQueue("imported") as queue:
        message = queue.get(timeout=10)
        message.ack()
    assert message.payload[:2] == [values, {"é": None}]
    assert {"task": "shop.report", "team": "a", "periodic_task_name": "a"}.items() <= message.headers.items()


@pytest.mark.parametrize(
    ("columns", "first"),
    [
        ({"every": (6, "hours"), "last_run_at": MONDAY - HOUR}, MONDAY + 5 * HOUR),
        ({"every": (6, "hours"), "last_run_at": MONDAY - 7 * HOUR}, MONDAY + 5 * HOUR),
        ({"every": (2, "days")}, MONDAY + 48 * HOUR),
        ({"every": (2, "days"), "start_time": MONDAY + HOUR}, MONDAY + HOUR),
        ({"every": (1, "hours"), "last_run_at": MONDAY, "start_time": MONDAY + 2.5 * HOUR}, MONDAY + 2.5 * HOUR),
        ({"every": (1_500_000, "microseconds")}, MONDAY + timedelta(seconds=1.5)),
        ({"start_time": MONDAY + 24 * HOUR}, MONDAY + 27 * HOUR),
        ({"at": MONDAY + HOUR}, MONDAY + HOUR),
        ({"at": MONDAY + HOUR, "start_time": MONDAY + 2 * HOUR}, MONDAY + 2 * HOUR),
    ],
)
def test_the_first_fire_is_beats_next_run(row, import_beat, sent, columns, first):
    row(**columns)
    import_beat("--apply")
    assert jobs.get("a").next_fire_at == first


def test_a_run_that_beat_still_owed_is_reported(row, import_beat):
    row(last_run_at=MONDAY - 30 * HOUR)
    assert "fell due at 2026-10-04T03:00:00Z. That run is not made up." in flat(import_beat())


@pytest.mark.parametrize(
    "columns", [{"at": MONDAY - HOUR}, {"one_off": True}, {"every": (1, "hours"), "one_off": True}]
)
def test_a_one_off_task_that_is_owed_runs_once(row, import_beat, sent, sim, columns):
    row(**columns)
    import_beat("--apply")
    sim.advance(days=3)
    assert len(sent) == 1


def test_nothing_fires_at_or_after_expires(row, import_beat, sent, sim):
    row(expires=MONDAY + 51 * HOUR)
    import_beat("--apply")
    sim.advance(days=5)
    assert [event.scheduled_for for event in sent] == [MONDAY + 3 * HOUR, MONDAY + 27 * HOUR]
    assert sent[0].payload["options"] == {"expires": "2026-10-07T03:00:00+00:00"}


@pytest.mark.parametrize("columns", [{}, {"at": MONDAY + HOUR}])
def test_a_disabled_row_is_imported_paused(row, import_beat, sent, columns):
    row(enabled=False, **columns)
    assert "disabled in beat" in import_beat("--apply")
    assert jobs.get("a").status == "paused"


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"at": MONDAY - HOUR, "total_run_count": 1}, "has already run"),
        ({"at": MONDAY - HOUR, "last_run_at": MONDAY - HOUR}, "has already run"),
        ({"at": MONDAY - HOUR, "enabled": False}, "has already run"),
        ({"one_off": True, "enabled": False}, "has already run"),
        ({"at": MONDAY - 9000 * HOUR}, "as long ago as"),
        ({"expires": MONDAY - HOUR}, "expired at 2026-10-04T23:00:00Z"),
        ({"expires": MONDAY + HOUR}, "before its next run"),
        ({"task": "celery.backend_cleanup"}, "Beat adds this entry itself"),
        ({"task": "t" * 200}, "The limit is 200"),
        ({"args": "['single quotes']"}, "not JSON"),
        ({"args": "[NaN]"}, "NaN"),
        ({"kwargs": "[1]"}, "not a JSON object"),
        ({"every": (5, "microseconds")}, "too short"),
        ({"every": (2**31 - 1, "days")}, "not an interval"),
        ({"every": (999_999_999, "days")}, "end of the calendar"),
        ({"crontab": {"day_of_week": "7"}}, "Celery cannot read"),
        ({"crontab": {"minute": "*/0"}}, "Celery cannot read"),
        ({"crontab": {"day_of_month": "30", "month_of_year": "2"}}, "never"),
    ],
)
def test_a_row_whose_meaning_cannot_be_kept_is_left_out_and_holds_up_no_other(row, import_beat, sent, columns, reason):
    left_out = row(**columns)
    row(name="b")
    assert reason in flat(import_beat("--apply", "--disable-source"))
    assert [job.name for job in jobs.find()] == ["b"]
    assert type(left_out).objects.get(name="a").enabled == left_out.enabled


def test_a_solar_row_is_left_out(row, beat, import_beat):
    row(solar=beat.SolarSchedule.objects.create(event="sunset", latitude=1, longitude=2))
    assert "Add a kind of schedule" in import_beat("--apply")
    assert not jobs.find()


def test_marked_arguments_are_left_out_under_another_serializer(row, import_beat, app):
    app.conf.task_serializer = "pickle"
    row(args=kombu_json.dumps([MONDAY]))
    assert "only Celery's JSON serializer" in flat(import_beat())


def test_without_use_tz_times_are_utc_and_the_zone_is_celerys(beat, import_beat, app, sent, sim, settings):
    settings.USE_TZ, settings.TIME_ZONE, settings.DJANGO_CELERY_BEAT_TZ_AWARE = False, "Asia/Tokyo", False
    app.conf.timezone = "Europe/Berlin"
    clocked = beat.ClockedSchedule.objects.create(clocked_time=datetime.fromisoformat("2026-10-06T12:00"))
    crontab = beat.CrontabSchedule.objects.create(minute="0", hour="9", timezone=ZoneInfo("America/Lima"))
    beat.PeriodicTask.objects.create(name="a", task="t", clocked=clocked, one_off=True)
    beat.PeriodicTask.objects.create(name="b", task="t", crontab=crontab)
    import_beat("--apply", "--disable-source")
    assert jobs.get("a").schedule == Once(utc("2026-10-06T12:00")) == Once(clocked.schedule.clocked_time)
    assert jobs.get("b").schedule == Cron("0 9 * * *", "Europe/Berlin")
    assert not beat.PeriodicTask.objects.filter(enabled=True)


def drop_beat_tables():
    with beat_installed():
        call_command("migrate", "django_celery_beat", "zero", verbosity=0, skip_checks=True)


def test_the_tables_of_the_first_release_are_read(transactional_db, import_beat, app, sent, request):
    request.addfinalizer(drop_beat_tables)
    with beat_installed():
        call_command("migrate", "django_celery_beat", "0001", verbosity=0, skip_checks=True)
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO django_celery_beat_crontabschedule VALUES (1, '0', '9', '*', '*', '*')")
        cursor.execute(
            "INSERT INTO django_celery_beat_periodictask "
            "(name, task, args, kwargs, enabled, total_run_count, date_changed, description, crontab_id) "
            "VALUES ('a', 't', %s, '{}', true, 0, '2026-01-01 00:00:00', '', 1)",
            [json.dumps([1])],
        )
    app.conf.timezone = "Asia/Tokyo"
    import_beat("--apply", "--disable-source")
    job = jobs.get("a")
    assert (job.schedule, job.payload["args"]) == (Cron("0 9 * * *", "Asia/Tokyo"), [1])
