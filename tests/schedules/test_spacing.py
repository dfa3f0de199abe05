"""How close together fires can be."""

from datetime import timedelta
from itertools import pairwise

import pytest

from django_durable_sched import schedules
from django_durable_sched.exceptions import InvalidSchedule
from django_durable_sched.schedules import Cron, Daily, Every, Monthly, Once, Weekly
from django_durable_sched.schedules.spacing import check_min_interval, shortest_gap

from .instants import utc

DAY = timedelta(days=1)


@pytest.mark.parametrize(
    "schedule",
    [
        *map(Cron, ["* * * * * *", "5,55 0,59 * * * *", "*/7 * * * *", "0 0,23 * * *", "0 0,23 * * mon", "@yearly"]),
        *map(Cron, ["0 9 1,31 * *", "0 9 31 * *", "0 9 13 * fri", "0 9 1W * *", "0 9 29 2 *", "0 9 29 2 mon"]),
        *[Every(minutes=90), Daily("09:00"), Weekly("fri", "09:00"), Monthly(1, "09:00"), Monthly(31, "09:00")],
    ],
    ids=str,
)
def test_the_shortest_gap_is_the_one_that_a_walk_finds(schedule):
    fires = schedule.upcoming(utc("2026-01-01"), 150)
    assert shortest_gap(schedule) == min(later - earlier for earlier, later in pairwise(fires))


def test_a_sites_kind_is_sampled_and_a_clock_change_does_not_shorten_its_day():
    @schedules.register("nightly")
    class Nightly(Weekly):
        def next_after(self, moment):
            return Daily(self.at, self.timezone).next_after(moment)

    assert shortest_gap(Nightly("mon", "02:30", "Europe/Berlin")) == DAY


@pytest.mark.parametrize("limit", [86400, DAY])
def test_a_schedule_that_repeats_too_often_is_refused_in_a_customers_words(limit):
    for schedule in Cron("30 2 * * *", "Europe/Berlin"), Daily("02:30", "Europe/Berlin"), Once(utc("2027-01-01")):
        check_min_interval(schedule, limit)
    with pytest.raises(InvalidSchedule, match=r"can be 1 hour and 30 minutes apart\. Leave at least 1 day between"):
        check_min_interval(Every(minutes=90), limit)
