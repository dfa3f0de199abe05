"""A schedule that may not mean what it seems to is taken as it is, with a warning."""

import json

import pytest

from django_durable_sched import jobs
from tests.support.stories import utc


def test_an_interval_that_passes_over_its_start_names_the_anchor(sched):
    printed = sched("add", "pay", "work", "--every", "14d", "--starts-at", "2027-03-01T09:00")
    assert "counts from midnight UTC on 1 January 1970" in printed
    assert "--anchor" in printed
    assert jobs.get("pay").next_fire_at == utc("2027-03-11")


@pytest.mark.parametrize(
    ("typed", "warns"),
    [
        ("--every 14d", True),
        ("--every 1d --starts-at 2027-03-01T09:00", True),
        ("--every 5m", False),
        ("--every 1h --starts-at 2027-03-01T09:00", False),
        ("--every 14d --anchor 2027-03-01T09:00", False),
    ],
)
def test_under_json_the_warning_goes_to_stderr_and_only_where_1970_shows(sched, typed, warns):
    assert sched.json("add", "pay", "work", *typed.split())["name"] == "pay"
    assert ("--anchor" in sched.stderr) == warns


def test_preview_and_add_warn_of_a_weekday_that_quartz_reads_otherwise(sched):
    (warning,) = sched.json("preview", "0 30 8 ? * 2")["warnings"]
    assert "Quartz" in warning
    assert warning in sched("preview", "0 30 8 ? * 2")
    assert warning in sched("add", "digest", "work", "--cron", "0 30 8 ? * 2")


def test_apply_warns_of_the_schedules_that_it_writes(sched, tmp_path):
    file, job = tmp_path / "jobs.json", {"name": "pay", "topic": "work", "schedule": {"kind": "every", "days": 1}}
    file.write_text(json.dumps(job))
    assert "Warning" not in sched("apply", file)
    file.write_text(json.dumps(job | {"starts_at": "2027-03-01T09:00Z"}))
    assert "give it as the schedule's 'start'" in sched("apply", file)
    assert "Warning" not in sched("apply", file)
