"""Imported lines fire when Vixie cron and cronie would run them."""

import random
from datetime import timedelta

import pytest

from django_durable_sched.importers import crontab_times
from django_durable_sched.importers.entry import LeaveOut
from tests.support.stories import utc

pytestmark = pytest.mark.once
START = utc("2027-12-31T23:59")


def fires(times, until, zone="UTC", after=START):
    found = []
    for schedule in crontab_times.schedules(times, zone):
        at = after
        while (at := schedule.next_after(at)) < until:
            found.append(at)
    return sorted(found)


def random_field(rng, low, high):
    """A field's text, and what it selects."""
    texts, values = [], set()
    for _ in range(rng.choice([1, 1, 2, 3])):
        first, last = sorted(rng.choices(range(low, high + 1), k=2))
        step = rng.randint(1, 4)
        text, selected = rng.choice(
            [
                *[(f"{first}", [first])] * 3,
                (f"{first}-{last}", range(first, last + 1)),
                (f"{first}-{last}/{step}", range(first, last + 1, step)),
                (f"*/{step}", range(low, high + 1, step)),
                ("*", range(low, high + 1)),
            ]
        )
        texts.append(text)
        values.update(selected)
    return ",".join(texts), values


def test_seeded_lines_fire_once_on_each_day_that_cron_picks():
    rng, year = random.Random(5), [utc("2028-01-01T04:30") + timedelta(days=n) for n in range(366)]
    for _ in range(300):
        (day, days), (month, months), (weekday, weekdays) = (
            random_field(rng, *ends) for ends in [(1, 31), (1, 12), (0, 7)]
        )
        combine = all if "*" in (day[0], weekday[0]) else any
        wanted = [
            at
            for at in year
            if at.month in months and combine([at.day in days, {at.isoweekday(), at.isoweekday() % 7} & weekdays])
        ]
        times = f"30 4 {day} {month} {weekday}"
        assert fires(times, utc("2029-01-01")) == wanted, times


@pytest.mark.parametrize(
    ("days", "in_january"),
    [
        ("1,14 * fri", [1, 7, 14, 21, 28]),
        ("*/2 * fri", [7, 21]),
        ("1-31/10 * fri", [1, 7, 11, 14, 21, 28, 31]),
        ("1-7 * */7", [2]),
        ("1-31 * fri", list(range(1, 32))),
        ("30 2 mon", []),
    ],
)
def test_a_day_field_that_starts_with_a_star_makes_both_count(days, in_january):
    assert [at.day for at in fires(f"0 0 {days}", utc("2028-02-01"))] == in_january


@pytest.mark.parametrize(("times", "count"), [("30 1-3 * * *", 3), ("0-30/30 2 * * *", 2), ("30 * * * *", 4)])
def test_only_a_line_with_a_star_runs_again_in_a_repeated_hour(times, count):
    assert len(fires(times, utc("2026-10-25T03:00"), "Europe/Berlin", utc("2026-10-24T23:00"))) == count


@pytest.mark.parametrize(
    ("times", "reason"),
    [
        ("@reboot", "not a schedule"),
        ("@fortnightly", "no nickname"),
        ("0~30 * * * *", "at random"),
        ("0 22-5 * * *", "hour field.*inverted"),
        ("5/10 * * * *", "minute field"),
        ("0 0 L * *", "cron does not know"),
        ("0 0 * * 5#3", "cron does not know"),
    ],
)
def test_times_that_cron_does_not_fix_are_left_out(times, reason):
    with pytest.raises(LeaveOut, match=reason):
        crontab_times.schedules(times, "UTC")
