from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from django_durable_sched.exceptions import InvalidSchedule
from django_durable_sched.schedules import Every, Once

from .instants import utc

FIRST_PASS = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
SECOND_PASS = FIRST_PASS.replace(fold=1)


def test_an_interval_counts_from_the_epoch_whenever_it_is_asked():
    fires = {Every(hours=24).next_after(utc(f"2026-10-09T{hour:02}:00")) for hour in range(24)}
    assert fires == {utc("2026-10-10")}


def test_the_start_is_the_first_fire():
    schedule = Every(hours=1, minutes=30, start=utc("2026-10-09T07:00"))
    assert schedule.upcoming(utc("2020-01-01"), 2) == [utc("2026-10-09T07:00"), utc("2026-10-09T08:30")]


def test_a_fractional_interval_does_not_drift():
    schedule = Every(seconds=1.1, start=utc("2000-01-01"))
    assert schedule.next_after(utc("9000-01-01")).microsecond % 100_000 == 0


def test_an_interval_is_elapsed_time_whatever_the_zone_of_its_start():
    assert Every(days=1, start=FIRST_PASS).next_after(SECOND_PASS) == utc("2026-10-26T00:30")


def test_intervals_of_one_length_and_start_are_equal():
    assert {Every(minutes=60), Every(hours=1, start=utc("1970-01-01"))} == {Every(hours=1)}
    assert Every(hours=1) != Every(hours=1, start=utc("2026-01-01"))
    assert Every(hours=1) != Every(hours=2)


def test_once_fires_one_time():
    assert Once(utc("2026-10-09")).upcoming(utc("2026-01-01"), 3) == [utc("2026-10-09")]
    assert Once(utc("2026-10-09")).next_after(utc("2026-10-09")) is None


def test_the_two_passes_of_a_repeated_hour_are_different_instants():
    assert Once(FIRST_PASS) != Once(SECOND_PASS)
    assert {Once(SECOND_PASS)} == {Once(utc("2026-10-25T01:30"))}
    assert Once(SECOND_PASS).next_after(FIRST_PASS) == utc("2026-10-25T01:30")


def test_weeks_are_kept_as_days():
    assert Every(weeks=2, days=1).to_dict() == Every(days=15).to_dict()
    assert Every(weeks=2) == Every(days=14)
    for weeks in -1, True, "2", 10**9:
        with pytest.raises(InvalidSchedule) as refusal:
            Every(weeks=weeks)
        assert refusal.value.field == "weeks"
