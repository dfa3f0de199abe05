"""Kinds of schedule that have no fields of their own, `max_runs`, and jobs that follow a row."""

import json

import pytest

from django_durable_sched import jobs
from django_durable_sched.jobs import _deadline, owned
from django_durable_sched.models import Job
from django_durable_sched.schedules import Daily, from_dict
from tests.admin.pages import DASHBOARD, JOBS, Page, audit, dialog
from tests.admin.test_job_form import add, opened
from tests.support.kinds import FAULTS, TIDE, UNUSUAL, complaint, register_tide
from tests.support.stories import reloaded


@pytest.mark.parametrize("data", UNUSUAL.values(), ids=UNUSUAL)
def test_any_kind_is_entered_as_json_shown_and_kept_by_a_save(operator, data):
    register_tide()
    add(operator, kind="other", schedule_json=json.dumps(data))
    job, schedule = Job.objects.get(), from_dict(data)
    assert job.schedule == schedule
    for url in (DASHBOARD, JOBS, f"{JOBS}{job.pk}/", f"{JOBS}{job.pk}/change/"):
        assert schedule.describe() in Page(operator.get(url))

    opened(operator, job)(priority="1")
    assert (audit()[-1].payload["fields"], reloaded(job).schedule) == (["priority"], schedule)
    opened(operator, job)(kind="other", schedule_json=json.dumps(TIDE | {"everyHours": 6}))
    assert reloaded(job).schedule.everyHours == 6


@pytest.mark.parametrize(
    ("typed", "words"),
    [("", "required"), ("{", "not JSON"), ("null", "not a dict"), ('{"kind": "daily", "at": "25:00"}', "time of day")],
)
def test_bad_json_is_refused_at_its_box(operator, typed, words):
    assert words in Page(add(operator, kind="other", schedule_json=typed)).errors["schedule"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_kind_that_fails_breaks_no_page_and_a_save_keeps_its_rule(operator, fault):
    fail = register_tide()
    job = jobs.create("boats", from_dict(TIDE), "work")
    url = f"{JOBS}{job.pk}/"
    fail(fault)

    for page in (DASHBOARD, JOBS, url, f"{url}change/"):
        assert complaint(fault) in Page(operator.get(page))
    assert ("does not fire" in Page(operator.get(url))) == (fault != "describe")
    assert operator.get(f"{url}backfill/?start=2026-10-01T00:00&end=2026-10-02T00:00").status_code == 200

    opened(operator, job)(priority="1")
    assert (reloaded(job).priority, job.schedule_data) == (1, TIDE)
    opened(operator, job)(**dialog(repeat="daily"))
    assert reloaded(job).schedule == Daily("09:00")


def test_a_kind_that_never_answers_does_not_hang_the_list(operator, monkeypatch):
    fail = register_tide()
    jobs.create("boats", from_dict(TIDE), "work")
    monkeypatch.setattr(_deadline, "SECONDS", 0.05)
    fail("endless")
    assert "took more than" in Page(operator.get(JOBS))


def test_max_runs_is_set_shown_previewed_and_cleared(operator, lenient_sim):
    assert "max_runs" in Page(add(operator, max_runs="0")).errors
    add(operator, max_runs="3")
    job = Job.objects.get()
    lenient_sim.advance(days=1)

    assert "Runs 1 of 3" in Page(operator.get(f"{JOBS}{job.pk}/"))
    assert len(operator.get(f"{JOBS}{job.pk}/change/").context["preview"]["fires"]) == 2
    opened(operator, job)(max_runs="")
    assert "Changed “most runs” from 3 to none" in Page(operator.get(f"{JOBS}{job.pk}/"))


def test_a_job_that_follows_a_row_says_so(operator):
    plain = jobs.create("plain", Daily("09:00"), "work")
    owned.put([jobs.Spec("report", Daily("09:00"), "work")])
    for page in ("", "change/"):
        assert "follows a row" in Page(operator.get(f"{JOBS}{jobs.get('report').pk}/{page}"))
        assert "follows a row" not in Page(operator.get(f"{JOBS}{plain.pk}/{page}"))
