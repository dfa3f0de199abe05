import json
import re

import pytest
from django.http import HttpResponse

from django_durable_sched import jobs
from django_durable_sched.schedules import Cron, Daily, Weekly
from tests.admin.pages import JOBS, Page, dialog


def preview(client, job=None, **typed):
    url = f"{JOBS}preview/" + (f"?job={job.pk}" if job else "")
    whole = {name: typed.pop(name) for name in ("name", "tenant", "starts_at", "ends_at") if name in typed}
    answer = client.post(url, dialog(**{"repeat": "cron", "zone": "Europe/Berlin", **typed}) | whole).json()
    return Page(HttpResponse(answer["html"]))


def test_it_gives_the_words_and_five_fires_and_marks_the_one_after_the_clocks_change(operator):
    page = preview(operator, repeat="weekly", weekdays="mon", time="07:30")
    assert page.text == (
        "Every Monday at 07:30 (Europe/Berlin) "
        "Mon 5 Oct 2026, 07:30 CEST in 6 hours Mon 12 Oct 2026, 07:30 CEST in 7 days "
        "Mon 19 Oct 2026, 07:30 CEST in 14 days "
        "Mon 26 Oct 2026, 07:30 CET in 21 days Daylight saving: the clocks have gone back 1 hour. "
        "Mon 2 Nov 2026, 07:30 CET in 28 days"
    )


def test_it_marks_a_time_that_the_clocks_skip(operator):
    page = preview(operator, repeat="daily", time="02:30", starts_at="2027-03-27T00:00")
    assert "Sun 28 Mar 2027, 03:30 CEST in 174 days Daylight saving: the clocks skip 02:30" in page


def test_it_warns_only_when_both_day_fields_are_restricted(operator):
    assert "match both" in preview(operator, cron="0 0 13 * fri")
    assert "match both" not in preview(operator, cron="0 0 13 * *")


def test_it_warns_of_a_weekday_that_quartz_reads_otherwise(operator):
    assert "Write the name that you mean: mon or tue." in preview(operator, cron="0 30 8 ? * 2")


def test_it_warns_that_a_period_is_used_and_shows_what_saving_then_does(operator, lenient_sim):
    job = jobs.create("digest", Weekly("mon", "07:30"), "work")
    lenient_sim.advance(days=1)
    friday = {"repeat": "weekly", "weekdays": "fri", "time": "07:30", "zone": "UTC"}
    page = preview(operator, job, **friday)
    assert "The period 2026-W41 has already been used" in page
    assert "Fri 9 Oct 2026, 07:30 UTC already used Fri 16 Oct 2026" in page
    assert page.text.count("07:30 UTC in") == 5
    assert jobs.update("digest", schedule=Weekly("fri", "07:30")).next_fire_at.day == 16

    jobs.delete("digest")
    assert "already used" in preview(operator, name="digest", **friday)
    assert "already used" not in preview(operator, name="digest", tenant="acme", **friday)


def test_it_warns_of_a_time_that_has_passed_and_of_nothing_left(operator):
    past = {"kind": "other", "schedule_json": '{"kind": "once", "at": "2026-10-04T12:00Z"}'}
    assert "due as soon as it is saved" in operator.post(f"{JOBS}preview/", past).json()["html"]
    assert "Nothing is left" in preview(operator, cron="0 0 1 1 *", ends_at="2026-12-01T00:00")


def test_a_wrong_field_has_its_error_but_an_empty_form_is_not_yet_wrong(operator):
    assert "hour" in preview(operator, cron="0 25 * * *")
    assert "Complete the schedule" in preview(operator, repeat="")


@pytest.mark.parametrize(
    ("old", "new", "dropped"),
    [
        (Daily("18:00"), Daily("09:00"), "Wed 7 Oct 2026, 18:00 UTC"),
        (Cron("0 18 * * *"), Cron("0 9 * * *"), "Wed 7 Oct 2026, 18:00 UTC"),
        (Weekly("fri", "09:00"), Weekly("mon", "09:00"), "Fri 9 Oct 2026, 09:00 UTC"),
        (Daily("18:00"), Daily("13:00"), None),
        (Daily("10:00"), Daily("09:00"), None),
        (Weekly("thu", "09:00"), Weekly("fri", "09:00"), None),
    ],
    ids=str,
)
def test_moving_a_run_into_the_past_is_warned_of_and_recorded(operator, lenient_sim, old, new, dropped):
    lenient_sim.advance(days=2, hours=12)
    job = jobs.create("digest", old, "work")
    typed = {"kind": "other", "schedule_json": json.dumps(new.to_dict()), "topic": "work"}
    warned = operator.post(f"{JOBS}preview/?job={job.pk}", typed).json()["html"]
    timeline = Page(operator.post(f"{JOBS}{job.pk}/change/", typed, follow=True)).text
    assert re.findall("is due (.*) will not happen", warned) == ([dropped] if dropped else [])
    assert re.findall("run due (.*) did not happen", timeline) == ([dropped] if dropped else [])


def test_a_name_that_no_job_could_have_still_gets_its_fires(operator):
    assert preview(operator, cron="0 7 * * *", name="n" * 201).text.count("07:00 CEST in") == 5
