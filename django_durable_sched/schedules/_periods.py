"""The names of periods, and when each is over."""

import re
from datetime import date, datetime, time, timedelta

from ._arguments import LAST_INSTANT, UTC
from ._calendar import month_length

_CALENDAR_PERIOD = re.compile(r"([0-9]{4,5})-(?:W([0-9]{2})|([0-9]{2})(?:-([0-9]{2}))?)")

# The last zone ends a day 12 hours after UTC does, and a clock change can push a fire as much as a day later.
_LONGEST_LAG = timedelta(hours=12 + 24)


def instant_period(instant: datetime) -> str:
    """Name an instant given in UTC."""
    return instant.isoformat().removesuffix("+00:00") + "Z"


def named_instant(period: str) -> datetime | None:
    """Reverse `instant_period()`. None for any other period."""
    try:
        return datetime.fromisoformat(period[:-1]).replace(tzinfo=UTC) if period.endswith("Z") else None
    except ValueError:
        return None


def week_period(day: date, *, next_week: bool) -> str:
    year, week, _ = day.isocalendar()
    if next_week:
        last_week = date(year, 12, 28).isocalendar().week
        year, week = (year + 1, 1) if week == last_week else (year, week + 1)
    return f"{year:04}-W{week:02}"


def month_period(day: date) -> str:
    return f"{day.year:04}-{day.month:02}"


def period_over(period: str) -> datetime | None:
    """The instant by which a date, ISO week or month has ended in every zone. None for any other period."""
    match = _CALENDAR_PERIOD.fullmatch(period)
    if match is None:
        return None
    year, week, month, day = (int(number or 0) for number in match.groups())
    try:
        last_day = date.fromisocalendar(year, week, 7) if week else date(year, month, day or month_length(year, month))
        return datetime.combine(last_day, time(), UTC) + timedelta(days=1) + _LONGEST_LAG
    except (OverflowError, ValueError):
        return LAST_INSTANT if year >= date.max.year else None
