from django.http import HttpResponse

from django_durable_sched import jobs
from django_durable_sched.schedules import Weekly
from tests.admin.pages import JOBS, Page


def preview(client, job=None, **typed):
    url = f"{JOBS}preview/" + (f"?job={job.pk}" if job else "")
    answer = client.post(url, {"kind": "cron", "timezone": "Europe/Berlin", **typed}).json()
    return Page(HttpResponse(answer["html"])), {name: found for name, found in answer["errors"].items() if found}


def test_it_gives_the_words_and_five_fires_and_marks_the_one_after_the_clocks_change(operator):
    page, errors = preview(operator, kind="weekly", weekday="mon", time="07:30")
    assert errors == {}
    assert page.text == (
        "Every Monday at 07:30 (Europe/Berlin) "
        "Mon 5 Oct 2026, 07:30 CEST in 6 hours Mon 12 Oct 2026, 07:30 CEST in 7 days "
        "Mon 19 Oct 2026, 07:30 CEST in 14 days "
        "Mon 26 Oct 2026, 07:30 CET in 21 days Daylight saving: the clocks have gone back 1 hour. "
        "Mon 2 Nov 2026, 07:30 CET in 28 days"
    )


def test_it_marks_a_time_that_the_clocks_skip(operator):
    page, _ = preview(operator, kind="daily", time="02:30", starts_at="2027-03-27T00:00")
    assert "Sun 28 Mar 2027, 03:30 CEST in 174 days Daylight saving: the clocks skip 02:30" in page


def test_it_warns_only_when_both_day_fields_are_restricted(operator):
    assert "match both" in preview(operator, expression="0 0 13 * fri")[0]
    assert "match both" not in preview(operator, expression="0 0 13 * *")[0]


def test_it_warns_of_a_weekday_that_quartz_reads_otherwise(operator):
    assert "Write the name that you mean: mon or tue." in preview(operator, expression="0 30 8 ? * 2")[0]


def test_it_warns_that_a_period_is_used_and_shows_what_saving_then_does(operator, lenient_sim):
    job = jobs.create("digest", Weekly("mon", "07:30"), "work")
    lenient_sim.advance(days=1)
    friday = {"kind": "weekly", "weekday": "fri", "time": "07:30", "timezone": "UTC"}
    page, _ = preview(operator, job, **friday)
    assert "The period 2026-W41 has already been used" in page
    assert "Fri 9 Oct 2026, 07:30 UTC already used Fri 16 Oct 2026" in page
    assert page.text.count("07:30 UTC in") == 5
    assert jobs.update("digest", schedule=Weekly("fri", "07:30")).next_fire_at.day == 16

    jobs.delete("digest")
    assert "already used" in preview(operator, name="digest", **friday)[0]
    assert "already used" not in preview(operator, name="digest", tenant="acme", **friday)[0]


def test_it_warns_of_a_time_that_has_passed_and_of_nothing_left(operator):
    assert "due as soon as it is saved" in preview(operator, kind="once", at="2026-10-04T12:00")[0]
    assert "Nothing is left" in preview(operator, expression="0 0 1 1 *", ends_at="2026-12-01T00:00")[0]


def test_a_wrong_field_has_its_error_but_an_empty_one_is_not_yet_wrong(operator):
    page, errors = preview(operator, expression="0 25 * * *")
    assert list(errors) == ["expression"]
    assert "Complete the schedule" in page
    assert preview(operator, expression="")[1] == {}


def test_a_name_that_no_job_could_have_still_gets_its_fires(operator):
    assert preview(operator, expression="0 7 * * *", name="n" * 201)[0].text.count("07:00 CEST in") == 5
