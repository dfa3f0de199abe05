"""A cron pattern in English."""

from collections.abc import Sequence
from datetime import time
from itertools import product

from ._calendar import MONTHS, WEEKDAYS
from ._cron_pattern import Pattern
from ._english import clock_text, listed, numbered_units, ordinal, position, runs, spans
from .cron_fields import LAST, Field

_MOST_TIMES_LISTED = 6


def describe_pattern(pattern: Pattern) -> str:
    times, dates = describe_times(pattern.hours, pattern.minutes, pattern.seconds), _dates(pattern)
    if not dates and times.startswith("at ") and "every" not in times:
        dates = "every day"
    text = f"{times}, {dates}" if dates else times
    return text[0].upper() + text[1:]


def describe_times(hours: Sequence[int], minutes: Sequence[int], seconds: Sequence[int]) -> str:
    if len(hours) * len(minutes) * len(seconds) <= _MOST_TIMES_LISTED:
        return "at " + listed(clock_text(time(*clock)) for clock in product(hours, minutes, seconds))

    def windows() -> str:
        return listed(
            f"from {clock_text(time(run[0], minutes[0], seconds[0]))} "
            f"to {clock_text(time(run[-1], minutes[-1], seconds[-1]))}"
            for run in runs(hours)
        )

    on_the_minute = list(seconds) == [0]
    if on_the_minute:
        rhythm = _rhythm(minutes, 60, "minute")
    else:
        rhythm = _rhythm(seconds, 60, "second") if len(minutes) == 60 else None
    if rhythm:
        return rhythm if len(hours) == 24 else f"{rhythm} {windows()}"
    if on_the_minute and len(minutes) == 1:
        if hourly := _rhythm(hours, 24, "hour"):
            return f"{hourly}, at minute {minutes[0]}" if minutes[0] else f"{hourly}, on the hour"
        if all(len(run) > 1 for run in runs(hours)):
            return f"every hour {windows()}"
    parts = [_numbered(minutes, 60, "minute"), _numbered(hours, 24, "hour")]
    if len(minutes) == 60 and len(hours) == 24:
        parts.pop()
    if not on_the_minute:
        parts.insert(0, _rhythm(seconds, 60, "second") or _numbered(seconds, 60, "second"))
    text = " of ".join(parts)
    return text if text.startswith("every") else f"at {text}"


def _rhythm(values: Sequence[int], size: int, unit: str) -> str | None:
    """Say "every 15 minutes" only where it is true: `*/25` leaves 10 minutes at the end of each hour."""
    if len(values) < 2 or size % values[1] or list(values) != list(range(0, size, values[1])):
        return None
    return f"every {unit}" if values[1] == 1 else f"every {values[1]} {unit}s"


def _numbered(values: Sequence[int], size: int, unit: str) -> str:
    return f"every {unit}" if len(values) == size else numbered_units(values, unit)


def _dates(pattern: Pattern) -> str:
    """Empty if the pattern matches every date."""
    months = listed(spans(pattern.months, lambda month: MONTHS[month - 1])) if len(pattern.months) < 12 else ""
    of_months, in_months = f" of {months or 'every month'}", f" in {months}" if months else ""
    if pattern.day.restricted:
        days = f"on {listed(_days(pattern.day))}{of_months}"
        if not pattern.restricts_both_days:
            return days
        weekdays = [f"a {name}" for name in _weekdays(pattern.weekday)] + _nth_weekdays(pattern.weekday)
        return f"{days}, but only if that day is also {listed(weekdays, 'or')}: both day fields must match"
    if len(pattern.weekday.values) == 7:
        return f"every day{in_months}" if months else ""
    weekdays = _weekdays(pattern.weekday)
    if pattern.weekday.nth_weekdays:
        return f"on {listed([f'every {name}' for name in weekdays] + _nth_weekdays(pattern.weekday))}{of_months}"
    return f"every {listed(weekdays)}{in_months}"


def _days(field: Field) -> list[str]:
    days = spans(field.values, ordinal)
    if days:
        days[0] = f"the {days[0]}"
    days += [f"the weekday nearest the {ordinal(day)}" for day in sorted(field.workdays - {LAST})]
    if LAST in field.workdays:
        days.append("the last weekday")
    if field.last_day:
        days.append("the last day")
    return days


def _weekdays(field: Field) -> list[str]:
    from_monday = sorted(weekday or 7 for weekday in field.values)
    return spans(from_monday, lambda weekday: WEEKDAYS[weekday % 7])


def _nth_weekdays(field: Field) -> list[str]:
    return [f"the {position(nth)} {WEEKDAYS[weekday]}" for weekday, nth in sorted(field.nth_weekdays)]
