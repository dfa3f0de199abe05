from datetime import timedelta

import pytest

from django_durable_sched.exceptions import InvalidSchedule
from django_durable_sched.schedules import Cron

from .instants import utc


@pytest.mark.parametrize(
    ("expression", "dates"),
    [
        ("0 0 29 2 1#5", ["2044-02-29", "2072-02-29", "2112-02-29"]),
        ("0 0 * * Sat-Sun", ["2026-01-03", "2026-01-04", "2026-01-10"]),
        ("0 0 * * sun-sun", ["2026-01-04", "2026-01-11", "2026-01-18"]),
        ("0 0 31W * *", ["2026-01-30", "2026-03-31", "2026-05-29"]),
        ("0 0 1W 8 *", ["2026-08-03", "2027-08-02", "2028-08-01"]),
        ("0 0 15,L,LW * *", ["2026-01-15", "2026-01-30", "2026-01-31"]),
        ("0 0 * * 1#1,friL", ["2026-01-05", "2026-01-30", "2026-02-02"]),
    ],
)
def test_the_finer_points_of_the_day_fields(expression, dates):
    assert Cron(expression).upcoming(utc("2026-01-01"), 3) == [utc(date) for date in dates]


@pytest.mark.parametrize(
    ("expression", "zone", "day", "fire"),
    [
        ("0 2 * * *", "Europe/Berlin", "2025-10-25T22:00", "2025-10-26T00:00"),
        ("30 2 * * *", "America/New_York", "2025-03-09T05:00", "2025-03-09T07:00"),
    ],
)
def test_a_nightly_job_fires_once_on_the_day_of_a_clock_change(expression, zone, day, fire):
    first, second = Cron(expression, zone).upcoming(utc(day), 2)
    assert first == utc(fire)
    assert second - utc(day) > timedelta(hours=25)


@pytest.mark.parametrize("start", ["2025-03-29T22:00", "2025-10-25T22:00"])
def test_a_half_hourly_job_keeps_its_pace_through_a_clock_change(start):
    fires = Cron("*/30 * * * *", "Europe/Berlin").upcoming(utc(start), 16)
    assert fires == [utc(start) + timedelta(minutes=30 * n) for n in range(1, 17)]


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("0 2 * * *", "0 2 * * *"),
        (" 0\t9  * *\u00a0MON-fri\r\n", "0 9 * * mon-fri"),
        ("0 0 l,lw,3w JUL WEDl", "0 0 L,LW,3W jul wedL"),
        (" @Daily ", "@daily"),
    ],
)
def test_case_and_spaces_make_no_difference(typed, clean):
    assert {Cron(typed)} == {Cron(clean)}
    assert Cron(typed).to_dict()["expression"] == clean


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("60 * * * * *", "second field, '60' is not allowed. Use a number from 0 to 59"),
        ("5/10 * * * *", "minute field, the step in '5/10' needs * or a range. Write 5-59/10"),
        ("0 22-2 * * *", "hour field, the range '22-2' is inverted. Write 22-23,0-2"),
        ("0 0 L-3 * *", "day-of-month field, 'l-3' is not supported"),
        ("0 0 1 mon *", "month field, 'mon' is not allowed"),
        ("0 0 * * 1#6", "day-of-week field, '6' is not a week of the month"),
        ("0 0 * * L", "day-of-week field"),
        ("\u0665 * * * *", "minute field"),
        ("*/\u00b2 * * * *", "minute field"),
        ("1_0 * * * *", "minute field"),
        ("0 0 * * *\0", "day-of-week field"),
        ("0 0 0 1 1 * 2030", "it has 7 fields"),
        ("@reboot", "@hourly"),
    ],
)
def test_a_refusal_names_the_field_and_the_remedy(expression, words):
    with pytest.raises(InvalidSchedule, match=r"^invalid cron schedule") as refusal:
        Cron(expression)
    assert words in str(refusal.value)


def test_an_expression_may_have_1000_characters_and_no_more():
    longest = "1," * 495 + "10 * * * *"
    assert Cron(longest).next_after(utc("2026-01-01T00:01")) == utc("2026-01-01T00:10")
    with pytest.raises(InvalidSchedule, match="1,001 characters"):
        Cron("0" + longest)


@pytest.mark.parametrize(
    ("expression", "both"),
    [("0 0 13 * 5", True), ("0 0 L * 1#5", True), ("0 0 13 * ?", False), ("0 0 * * 5", False), ("@weekly", False)],
)
def test_a_cron_knows_whether_it_restricts_both_day_fields(expression, both):
    assert Cron(expression)._restricts_both_days is both
