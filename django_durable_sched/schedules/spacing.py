"""How close together a schedule's fires can be, for a site that limits what its customers may ask for."""

from datetime import timedelta

from django_durable_sched.exceptions import InvalidSchedule

from ._base import Schedule
from ._english import spelt


def shortest_gap(schedule: Schedule) -> timedelta | None:
    """The least time from one fire to the next on the wall clock, on which every day has 24 hours.

    None if it fires at most once.
    """
    # A site's kind may inherit from one of ours an answer that is not true of its own rule.
    return schedule._shortest_gap() if schedule._ours else Schedule._shortest_gap(schedule)


def check_min_interval(schedule: Schedule, min_interval: timedelta | float | None) -> None:
    """Refuse a schedule with two fires closer than `min_interval`, which is a timedelta, seconds, or None for any."""
    if not min_interval:
        return
    least = min_interval if isinstance(min_interval, timedelta) else timedelta(seconds=min_interval)
    if (gap := shortest_gap(schedule)) is not None and gap < least:
        raise InvalidSchedule(
            f"This schedule repeats too often: two runs can be {spelt(gap, in_words=True)} apart. "
            f"Leave at least {spelt(least, in_words=True)} between them.",
            field="schedule",
        )
