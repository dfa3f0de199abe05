"""Names and lengths of the calendar's parts. The standard library's names follow the locale; these do not."""

from calendar import isleap
from datetime import timedelta

WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
SUNDAY, SATURDAY = 0, 6
DAY = timedelta(days=1)


def _numbers(names: tuple[str, ...], first: int) -> dict[str, int]:
    return {spelling.lower(): number for number, name in enumerate(names, first) for spelling in (name, name[:3])}


WEEKDAY_NUMBERS = _numbers(WEEKDAYS, first=SUNDAY)
MONTH_NUMBERS = _numbers(MONTHS, first=1)


def month_length(year: int, month: int) -> int:
    if month == 2:
        return 29 if isleap(year) else 28
    return 30 if month in (4, 6, 9, 11) else 31
