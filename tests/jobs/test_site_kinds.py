"""A site's own kinds of schedule."""

import threading
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest

from django_durable_sched import jobs, schedules
from django_durable_sched.exceptions import InvalidSchedule
from django_durable_sched.jobs import _deadline
from django_durable_sched.schedules import Daily, Every, Schedule
from tests.support.stories import MONDAY, reloaded, rows
from tests.support.waiting import wait_until


@pytest.fixture
def quarterly():
    @schedules.register("quarterly")
    @dataclass
    class Quarterly(Schedule):
        day: int = 1
        timezone: str = "europe/lisbon"

        def next_after(self, moment):
            starts = ((year, month) for year in (moment.year, moment.year + 1) for month in (1, 4, 7, 10))
            return min(at for start in starts if (at := datetime(*start, self.day, tzinfo=MONDAY.tzinfo)) > moment)

        def period(self, fire_time):
            return f"Q{fire_time.month // 3 + 1}-{fire_time.year}"

        def describe(self):
            return f"On day {self.day} of each quarter"

        def to_dict(self):
            return {"day": self.day}

    return Quarterly


def test_it_is_stored_fires_and_uses_no_period_twice(sim, runs, quarterly):
    job = jobs.create("vat", quarterly(6), "work")
    sim.advance(days=20)
    jobs.update("vat", schedule=quarterly(28))
    sim.advance(days=100)

    assert [run.period for run in runs] == ["Q4-2026", "Q1-2027"]
    assert runs[0].local_time.hour == 1
    assert (reloaded(job).schedule, job.schedule_data) == (quarterly(28), {"kind": "quarterly", "day": 28})
    assert [fire.at.month for fire in jobs.preview(job.schedule, 2)] == [4, 7]


def test_a_subclass_keeps_its_rule_only_if_it_is_registered(sim, runs):
    class Named(Every):
        def describe(self):
            return "Often"

    class Even(Every):
        def next_after(self, moment):
            at = super().next_after(moment)
            return super().next_after(at) if at.hour % 2 else at

    assert jobs.create("named", Named(days=9), "work").schedule == Every(days=9)
    with pytest.raises(InvalidSchedule, match=r"Even has a rule of its own.*register"):
        jobs.create("even", Even(hours=1), "work")

    jobs.create("even", schedules.register("even")(Even)(hours=1), "work")
    sim.outage(hours=7)
    sim.advance()
    assert rows("even") == [("done", "2026-10-05T06:00:00Z", 2)]


def forever(moment):
    while True:
        moment += timedelta(0)


@pytest.mark.parametrize(
    ("method", "fault", "complaint"),
    [
        ("next_after", lambda moment: 1 / 0, "ZeroDivisionError"),
        ("next_after", lambda moment: exit(1), "SystemExit"),
        ("next_after", lambda moment: moment, "must give a later aware datetime"),
        ("next_after", lambda moment: datetime(2030, 1, 1), "must give a later aware datetime"),  # noqa: DTZ001
        ("next_after", forever, "took more than"),
        ("period", lambda moment: "x" * 33, "the limit is 32"),
        ("period", lambda moment: "week 1", "no space"),
        ("period", lambda moment: "", "no space"),
    ],
)
def test_a_fault_makes_only_its_own_job_unreadable(sim, runs, caplog, monkeypatch, method, fault, complaint):
    faults = {}
    monkeypatch.setattr(_deadline, "SECONDS", 0.2 if fault is forever else 60)

    @schedules.register("flaky")
    class Flaky(Daily):
        def next_after(self, moment):
            return faults.get("next_after", super().next_after)(moment)

        def period(self, fire_time):
            return faults.get("period", super().period)(fire_time)

    flaky, _ = jobs.create("flaky", Flaky("09:00"), "work"), jobs.create("plain", Daily("09:00"), "work")
    faults[method] = fault
    sim.advance(hours=9)
    assert ([run.job_name for run in runs], reloaded(flaky).failures) == (["plain"], 1)
    assert complaint in caplog.text
    wait_until(lambda: "schedule" not in [thread.name for thread in threading.enumerate()])

    faults.clear()
    monkeypatch.setattr(_deadline, "SECONDS", 60)
    sim.advance(minutes=1)
    assert rows("flaky") == [("done", "2026-10-05", 0)]


def test_a_kind_that_is_gone_leaves_its_job_readable_as_data(sim, runs, quarterly):
    job = jobs.create("vat", quarterly(6), "work")
    del schedules.kinds.KINDS["quarterly"]

    sim.advance(days=2)

    assert (reloaded(job).status, job.next_fire_at) == ("dead", MONDAY + timedelta(days=1))


@pytest.mark.parametrize(
    ("kind", "cls", "complaint"),
    [
        ("Sun Rise", Daily, "is not a name"),
        ("daily", type("Mine", (Daily,), {}), "registered as 'daily' already"),
        ("mine", Daily, "registered as 'daily' already"),
        ("mine", dict, "not a subclass"),
        ("mine", type("Mine", (Schedule,), {}), "without describe, to_dict, next_after"),
    ],
)
def test_a_bad_registration_is_refused(kind, cls, complaint):
    with pytest.raises(InvalidSchedule, match=complaint):
        schedules.register(kind)(cls)
