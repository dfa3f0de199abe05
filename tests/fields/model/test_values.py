"""What the column holds, and what it refuses."""

import pickle

import pytest
from django.core.exceptions import ValidationError

from django_durable_sched.exceptions import InvalidSchedule
from django_durable_sched.fields import UnreadableSchedule, sync_jobs
from django_durable_sched.schedules import Cron, Daily, Every, Monthly, RRule, Workdays
from tests.jobs.helpers import snapshot
from tests.support.stories import MONDAY, reloaded

from .helpers import FIVE, GONE, NINE, store_text, stored_text
from .reports.models import Export, Report

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "schedule",
    [
        Cron("0 9 * * 1", "Asia/Tokyo"),
        Every(hours=2, start=MONDAY),
        RRule("FREQ=MONTHLY;BYDAY=2TU", MONDAY),
        Workdays(Monthly(31, "17:00"), "US", shift="before"),
    ],
    ids=str,
)
def test_a_schedule_comes_back_from_a_query_and_a_pickle(schedule):
    empty, report = Report.objects.create(), Report.objects.create(schedule=schedule)

    assert pickle.loads(pickle.dumps(reloaded(report))).schedule == schedule
    assert list(Report.objects.order_by("pk").values("schedule")) == [{"schedule": None}, {"schedule": schedule}]
    assert Report.objects.get(schedule=schedule) == Report.objects.get(schedule__isnull=False) == report
    assert Report.objects.get(schedule=None) == Report.objects.get(schedule__isnull=True) == empty


@pytest.mark.parametrize("given", [{"kind": "daily", "at": "9:00"}, ' {"at": "09:00", "kind": "daily"}\n'])
def test_a_dict_or_its_json_is_stored_as_the_schedule(given):
    report = Report.objects.create(schedule=given)
    assert report.schedule_job.schedule == Report.objects.get(schedule=NINE).schedule


class Unregistered(Daily):
    def next_after(self, moment):
        return None


@pytest.mark.parametrize("bad", ["0 9 * * *", 7, Daily, {"kind": "dayly"}, {"unreadable": GONE}, Unregistered("09:00")])
def test_what_is_not_a_schedule_is_refused_by_a_save_and_by_full_clean(bad):
    with pytest.raises(InvalidSchedule):
        Report.objects.create(schedule=bad)
    with pytest.raises(ValidationError) as refused:
        Report(schedule=bad).full_clean()

    assert list(refused.value.message_dict) == ["schedule"]
    assert not Report.objects.exists()


def test_full_clean_holds_a_schedule_to_min_interval_and_requires_one_where_null_is_false():
    Export(schedule=Every(hours=1)).full_clean()

    with pytest.raises(ValidationError) as refused:
        Export(schedule=Cron("0,30 9 * * *"), draft=None).full_clean()

    codes = {name: error.code for name, (error,) in refused.value.error_dict.items()}
    assert codes == {"schedule": "min_interval", "draft": "null"}


@pytest.mark.parametrize("text", [GONE, '{"kind": "daily", "at": "09:00", "timezone": "Mars/Base"}', "{", "", "null"])
def test_a_rule_that_no_longer_resolves_is_listed_and_kept_and_its_job_is_left_alone(text, caplog):
    Report.objects.create(schedule=NINE)
    store_text(text)
    before = snapshot()

    report = pickle.loads(pickle.dumps(Report.objects.get()))
    report.title = "Sales"
    report.full_clean()
    report.save()
    sync_jobs(Report.objects.all())

    assert isinstance(report.schedule, UnreadableSchedule)
    assert (stored_text(), snapshot()) == (text, before)
    assert report.schedule.error in caplog.text
    report.schedule = FIVE
    report.save()
    assert report.schedule_job.schedule == FIVE
