"""Dry runs, second runs, and switching beat's rows off."""

from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from django_durable_sched import jobs
from django_durable_sched.importers import beat_tables
from django_durable_sched.schedules import Cron, Daily
from tests.support.stories import MONDAY

from .conftest import flat


@pytest.fixture
def rows(beat, sim):
    create = beat.PeriodicTask.objects.create
    create(name="cron", task="t", crontab=beat.CrontabSchedule.objects.create(minute="0", hour="3"))
    create(name="every", task="t", interval=beat.IntervalSchedule.objects.create(every=5, period="hours"))
    clocked = beat.ClockedSchedule.objects.create(clocked_time=MONDAY + timedelta(hours=1))
    create(name="once", task="t", clocked=clocked, one_off=True)
    return beat.PeriodicTask.objects.all()


def without_writing(run, *arguments):
    with CaptureQueriesContext(connection) as queries:
        report = run(*arguments)
    writes = [query["sql"] for query in queries if query["sql"].split()[0] in ("INSERT", "UPDATE", "DELETE")]
    # On SQLite a transaction takes the write lock with a statement that matches no row.
    assert not [sql for sql in writes if not sql.endswith(("WHERE 0", "WHERE false"))]
    return flat(report)


def test_a_dry_run_needs_no_handler_and_prints_the_one_to_add(rows, import_beat):
    report = without_writing(import_beat, "--disable-source")
    assert 'outbox.handler("celery.*")(targets.celery(app))' in report
    assert "from celery_of_the_site import app" in report
    assert "Dry run: would import 3" in report


def test_apply_without_the_handler_names_it_and_writes_nothing(rows, import_beat):
    with pytest.raises(CommandError, match=r"(?s)no handler is registered for 'celery\.t'.*targets\.celery\(app\)"):
        import_beat("--apply", "--disable-source")
    assert not jobs.find()
    assert rows.filter(enabled=True).count() == 3


@pytest.mark.parametrize("options", [[], ["--disable-source"], ["--disable-source", "--replace"]])
def test_a_second_run_changes_nothing_whatever_has_happened_since(rows, import_beat, sent, sim, options):
    import_beat("--apply", *options)
    assert "3 already imported" in without_writing(import_beat, "--apply", *options)

    sim.advance(days=2)
    rows.update(last_run_at=timezone.now(), total_run_count=1)
    jobs.pause("cron")
    report = without_writing(import_beat, "--apply", *options)
    assert "3 already imported" in report
    assert "differs" not in report
    assert [job.status for job in jobs.find()] == ["paused", "active", "completed"]


def test_an_edited_or_deleted_job_stays_so_until_replace(rows, import_beat, sent):
    import_beat("--apply")
    jobs.update("cron", schedule=Daily("04:00"), expires=60)
    jobs.delete("every")
    report = without_writing(import_beat, "--apply")
    assert "differs in its schedule and expires" in flat(report)
    assert "has since been deleted" in report

    import_beat("--apply", "--replace")
    assert jobs.get("cron").schedule == Cron("0 3 * * *")
    assert jobs.get("every")


def test_a_name_that_another_job_has_is_not_taken_over(rows, import_beat, sent, runs):
    jobs.create("cron", Daily("04:00"), "work")
    assert "is taken by another job" in flat(import_beat("--apply", "--disable-source", "--replace"))
    assert jobs.get("cron").topic == "work"
    assert [row.name for row in rows.filter(enabled=True)] == ["cron"]


def test_prefix_names_the_jobs(rows, import_beat, sent):
    import_beat("--apply", "--prefix", "beat.")
    assert [job.name for job in jobs.find()] == ["beat.cron", "beat.every", "beat.once"]


def test_disable_source_can_follow_an_import_and_tells_a_running_beat(rows, beat, import_beat, sent, sim):
    import_beat("--apply")
    assert rows.filter(enabled=True).count() == 3
    seen = beat.PeriodicTasks.last_change()
    sim.outage(seconds=5)
    import_beat("--apply", "--disable-source")
    assert not rows.filter(enabled=True)
    assert beat.PeriodicTasks.last_change() > seen


def test_the_jobs_and_the_switching_off_commit_together(rows, import_beat, sent, monkeypatch):
    disable = beat_tables.disable

    def disable_and_die(*arguments):
        disable(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(beat_tables, "disable", disable_and_die)
    with pytest.raises((KeyboardInterrupt, SystemExit, CommandError)):
        import_beat("--apply", "--disable-source")
    assert not jobs.find()
    assert rows.filter(enabled=True).count() == 3
