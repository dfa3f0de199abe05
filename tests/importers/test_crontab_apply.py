"""`sched import-crontab`, from a file to jobs that fire."""

import codecs
import json

import pytest
from django.core.management import CommandError

from django_durable_sched import jobs
from django_durable_sched.management.cli import import_crontab
from django_durable_sched.models import OutboxEvent
from django_durable_sched.schedules import Cron

from .conftest import flat, sched

CRONTAB = """\
# Nightly, in Köln
CRON_TZ=Europe/Berlin

0 3 * * * cd /srv/shop && ./manage.py clearsessions
30 4 9,10 * fri ./manage.py check --tag models
@reboot ./manage.py migrate
"""


@pytest.fixture
def run(tmp_path, sim):
    def run(text, *arguments, register=True):
        file = tmp_path / "crontab"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        if register:
            exec(json.loads(sched("import-crontab", file, "--json"))["code"], {})
        return sched("import-crontab", file, *arguments)

    return run


def schedules():
    return {job.name: job.schedule.expression for job in jobs.find()}


def test_a_day_that_matches_both_day_fields_has_one_run(run, sim):
    assert "Done: 2 imported, 1 left out." in run(CRONTAB, "--apply")
    sim.advance(days=13)
    checks = OutboxEvent.objects.filter(topic__startswith="crontab.check").order_by("scheduled_for")
    assert [(event.period, event.state) for event in checks] == [
        (f"2026-10-{day}T02:30:00Z", "done") for day in ("09", "10", "16")
    ]


def test_a_dry_run_writes_nothing_and_apply_names_the_missing_handlers(run):
    report = run(CRONTAB, register=False)
    handler = 'outbox.handler("crontab.clearsessions", max_attempts=1, own_process=True)'
    assert f'\n{handler}(targets.command("clearsessions"))\n' in report
    with pytest.raises(CommandError, match=r"Nothing was imported.*'crontab\.check\..*'crontab\.clearsessions'"):
        run(CRONTAB, "--apply", register=False)
    assert not jobs.find()


def test_a_dry_run_does_not_say_that_it_imported(run):
    report = run(CRONTAB + "@daily DRY=1 ./manage.py diffsettings", register=False)
    assert "would import line 4" in flat(report)
    assert "would import paused line 7" in flat(report)
    assert "Dry run: would import 2, would import 1 paused, 1 left out." in report
    assert "imported" not in report
    assert json.loads(run(CRONTAB, "--json", register=False))["entries"][0]["outcome"] == "imported"


def test_a_second_run_changes_nothing_after_fires_and_a_pause(run, sim):
    run(CRONTAB, "--apply")
    sim.advance(days=6)
    jobs.pause("crontab.clearsessions")
    before = list(jobs.find().values()), OutboxEvent.objects.count()
    assert "Done: 2 already imported, 1 left out." in run(CRONTAB, "--apply")
    assert (list(jobs.find().values()), OutboxEvent.objects.count()) == before


def test_a_line_keeps_its_job_when_another_is_put_above_it(run):
    old = "0 3 * * * ./manage.py check\n"
    run(old, "--apply")
    assert "1 imported, 1 already imported, 1 left out" in run("0 9 * * * ./manage.py check\n" + old + old, "--apply")
    assert schedules() == {"crontab.check": "0 3 * * *", "crontab.check.2": "0 9 * * *"}


def test_a_changed_line_is_reported_and_replace_leaves_no_job_of_the_old_one(run):
    run("0 3 1 * mon ./manage.py check", "--apply")
    before = schedules()
    assert "differs in its schedule" in flat(run("0 3 1 * * ./manage.py check", "--apply"))
    assert schedules() == before == {"crontab.check": "0 3 1 * *", "crontab.check.weekdays": "0 3 2-31 * mon"}
    run("0 3 1 * * ./manage.py check", "--apply", "--replace")
    assert schedules() == {"crontab.check": "0 3 1 * *"}


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CRONTAB.replace("\n", "\r\n").encode(),
        CRONTAB.encode("utf-16"),
        CRONTAB.rstrip().encode(),
        CRONTAB.replace("\n", " \t\n  ").encode(),
    ],
    ids=["bom-crlf", "utf-16", "no-last-newline", "stray-blanks"],
)
def test_a_file_reads_the_same_however_it_was_saved(run, saved):
    assert run(saved, register=False) == run(CRONTAB, register=False)


def test_the_machines_zone_is_stated_and_can_be_overridden(run, tmp_path, monkeypatch, settings):
    settings.TIME_ZONE = "America/Lima"
    monkeypatch.setattr(import_crontab, "ETC", tmp_path)
    (tmp_path / "localtime").symlink_to("../usr/share/zoneinfo/Asia/Tokyo")
    assert "run in Asia/Tokyo, this machine's zone" in run("0 3 * * * ./manage.py check", "--apply")
    assert jobs.get("crontab.check").schedule == Cron("0 3 * * *", "Asia/Tokyo")
    run("0 3 * * * ./manage.py check", "--apply", "--replace", "--timezone", "europe/paris")
    assert jobs.get("crontab.check").schedule == Cron("0 3 * * *", "Europe/Paris")


def test_a_machines_zone_that_has_no_name_is_not_guessed(run, tmp_path, monkeypatch):
    monkeypatch.setattr(import_crontab, "ETC", tmp_path)
    (tmp_path / "localtime").write_bytes(b"TZif")
    assert "Name it with --timezone" in run("0 3 * * * ./manage.py check", "--apply")
    assert not jobs.find()


def test_a_file_in_cron_d_has_a_user_column(tmp_path, sim):
    (tmp_path / "cron.d").mkdir()
    for name, outcome in (("shop", "imported paused"), ("cron.d/shop", "imported")):
        (tmp_path / name).write_text("@daily no-such-account ./manage.py check")
        assert json.loads(sched("import-crontab", tmp_path / name, "--json"))["entries"][0]["outcome"] == outcome


def test_a_line_cannot_steer_the_terminal(run):
    assert "\x1b" not in run("@daily ./manage.py check '\x1b[2J' >> '\x1b[2J'", register=False)
