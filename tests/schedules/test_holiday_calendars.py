"""The calendars of the holidays package."""

import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from threading import Barrier

import holidays
import pytest

from django_durable_sched.exceptions import InvalidSchedule
from django_durable_sched.schedules import Daily, Workdays, holiday_calendars

from .instants import utc

NOON = Daily("12:00")


def days_worked(start, count, *args, **kwargs):
    return [fire.day for fire in Workdays(NOON, *args, **kwargs).upcoming(utc(start), count)]


@pytest.mark.parametrize(
    ("code", "typed"),
    [
        ("US", [" us ", "USA", "United States"]),
        ("GB", ["uk"]),
        ("GB-SCT", ["UK-Scotland"]),
        ("DE-BY", ["de-by", "DE_BY", "de by", "DEU/BY", "DE - Bayern", "Germany: BY"]),
        ("DE-Augsburg", ["de-augsburg"]),
        ("US-NY", ["us-new york", "United States: New York"]),
        ("NYSE", ["nyse"]),
    ],
)
def test_a_code_is_read_as_people_type_it(code, typed):
    assert {Workdays(NOON, each).holidays for each in [code, *typed]} == {code}


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("Germny", "Did you mean 'DE'"),
        ("DE-Bayren", "Did you mean 'DE-BY'"),
        ("DE-XX", "Give 'DE' alone, or with a subdivision such as 'DE-BB'"),
        ("NYSE-NY", "Give 'NYSE' alone."),
        ("US,CA", "is not a known calendar"),
        ("utils", "such as 'US', 'DE-BY' or 'NYSE'"),
    ],
)
def test_an_unknown_code_is_refused_with_advice(code, advice):
    with pytest.raises(InvalidSchedule, match=advice):
        Workdays(NOON, code)


@pytest.mark.once
def test_each_choice_is_stored_as_it_is_offered():
    choices = dict(holiday_calendars.choices())
    assert [holiday_calendars.read_code(code) for code in choices] == list(choices)
    assert (choices["US"], choices["DE-BY"]) == ("United States", "Germany: Bayern")
    assert "NYSE" in choices


def test_subdivisions_and_markets_have_holidays_of_their_own():
    assert (days_worked("2027-01-05", 2, "DE"), days_worked("2027-01-05", 2, "DE-BY")) == ([5, 6], [5, 7])
    assert (days_worked("2027-03-25", 2, "US"), days_worked("2027-03-25", 2, "NYSE")) == ([25, 26], [25, 29])
    assert days_worked("2027-12-30", 2, "US") == [30, 3]  # the next year's first day is observed on the 31st


def test_the_weekend_is_the_countrys_in_that_year_unless_one_is_given():
    assert days_worked("2013-06-05", 2, "SA") == [5, 8]  # Thursday and Friday
    assert days_worked("2013-07-03", 3, "SA") == [3, 4, 7]  # Friday and Saturday
    assert days_worked("2013-07-03", 4, "SA", weekend="Sat, Sun") == [3, 4, 5, 8]


def test_a_weekend_day_that_the_country_works_counts_unless_a_weekend_is_given():
    assert days_worked("2024-10-11", 2, "CN") == [11, 12]
    assert days_worked("2024-10-11", 2, "CN", weekend=["sat", "sun"]) == [11, 14]
    assert days_worked("2011-12-30", 2, "CN") == [30, 31]  # to make up for a day of the next year


def test_a_year_with_no_data_has_only_weekends():
    assert days_worked("2200-12-24", 4, "US") == [24, 25, 26, 29]


def test_threads_that_fill_a_calendar_together_agree_with_the_package():
    holiday_calendars.year_of.cache_clear()
    barrier, calendar = Barrier(4, timeout=10), holidays.country_holidays("JP")

    def walk(year):
        barrier.wait()
        return [fire.date() for fire in Workdays(NOON, "JP").upcoming(utc(f"{year}-01-01"), 300)]

    with ThreadPoolExecutor(4) as pool:
        walks = list(pool.map(walk, range(2026, 2030)))
    for year, days in enumerate(walks, 2026):
        every_day = (date(year, 1, 1) + timedelta(days=count) for count in range(500))
        assert days == list(filter(calendar.is_working_day, every_day))[:300]


def test_schedules_share_each_year_of_a_calendar():
    holiday_calendars.year_of.cache_clear()
    for minute in range(60):
        Workdays(Daily(f"09:{minute:02}"), "US").next_after(utc("2027-07-03"))
    assert holiday_calendars.year_of.cache_info().misses == 1


def test_without_the_extra_only_a_named_calendar_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "holidays", None)
    for cached in holiday_calendars._codes, holiday_calendars._choices:
        cached.cache_clear()

    assert (days_worked("2027-01-01", 2), holiday_calendars.choices()) == ([1, 4], [])
    with pytest.raises(InvalidSchedule, match=r"pip install 'django-durable-sched\[holidays\]'"):
        Workdays(NOON, "US")


def test_a_year_that_the_package_knows_only_in_part_gives_no_warning(recwarn):
    assert date(2040, 1, 26) in holiday_calendars.year_of.__wrapped__("IN", 2040).holidays
    assert not recwarn
