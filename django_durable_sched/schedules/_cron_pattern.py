"""A whole cron expression, and the search for the wall times that it matches. No zone is involved."""

from bisect import bisect_left
from datetime import MAXYEAR, date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise

from django_durable_sched.exceptions import InvalidSchedule

from ._arguments import UTC, show
from ._calendar import SATURDAY, SUNDAY, month_length
from .cron_dialects import foreign_form
from .cron_fields import DAY, HOUR, LAST, MINUTE, MONTH, NICKNAMES, SECOND, WEEKDAY, Field, FieldError, parse_field

MAX_LENGTH = 1000

_COMMON_YEAR, _LEAP_YEAR = 2001, 2004


class Pattern:
    """A checked expression. `text` is its clean spelling: single spaces, lower-case names, upper-case L and W."""

    def __init__(self, expression: object) -> None:
        self.text, fields = _parse(expression)
        second, minute, hour, self.day, month, self.weekday = fields
        self.seconds, self.minutes, self.hours, self.months = second.values, minute.values, hour.values, month.values
        self.is_interval = any("*" in field.text or "-" in field.text for field in (second, minute, hour))
        self.restricts_both_days = self.day.restricted and self.weekday.restricted
        if not self._ever_fires():
            raise InvalidSchedule(
                f"cron schedule {show(expression)} never fires: no date matches its day-of-month, month and "
                "day-of-week together. Change one of them.",
                field="expression",
            )

    def first_from(self, wall: datetime) -> datetime | None:
        """The first matching wall time at or after `wall`, a whole second. None if the calendar ends first."""
        year, month, day = wall.year, wall.month, wall.day
        if month in self.months and day in self._days_in(year, month):
            clock = self._first_time_from(wall.hour, wall.minute, wall.second)
            if clock is not None:
                return datetime(year, month, day, *clock, tzinfo=UTC)
        later = self._first_date_from(year, month, day + 1)
        return later and datetime(*later, self.hours[0], self.minutes[0], self.seconds[0], tzinfo=UTC)

    def shortest_gap(self) -> timedelta:
        """The least time between two matches."""
        gaps: list[int] = []
        span = 0  # from the first match to the last within one minute, then one hour, then one day
        for values, unit in (self.seconds, 1), (self.minutes, 60), (self.hours, 3600):
            gaps += [(later - earlier) * unit - span for earlier, later in pairwise(values)]
            span += (values[-1] - values[0]) * unit
        return timedelta(seconds=min([*gaps, self._fewest_days_apart() * 86400 - span]))

    def _fewest_days_apart(self) -> int:
        fewest, previous = date.max.toordinal(), None
        # Twenty-nine years hold every pair of years in a row. Only a rarer match needs the calendar's whole cycle.
        for year in range(_COMMON_YEAR, _COMMON_YEAR + 440):
            if fewest == 1 or (fewest <= 366 and year > _COMMON_YEAR + 29):
                break
            for month in self.months:
                for day in self._days_in(year, month):
                    number = date(year, month, day).toordinal()
                    fewest, previous = min(fewest, number - previous) if previous else fewest, number
        return fewest

    def _first_time_from(self, hour: int, minute: int, second: int) -> tuple[int, int, int] | None:
        if hour in self.hours:
            if minute in self.minutes and second <= self.seconds[-1]:
                return hour, minute, _at_least(second, self.seconds)
            if minute < self.minutes[-1]:
                return hour, _at_least(minute + 1, self.minutes), self.seconds[0]
        if hour < self.hours[-1]:
            return _at_least(hour + 1, self.hours), self.minutes[0], self.seconds[0]
        return None

    def _first_date_from(self, year: int, month: int, day: int) -> tuple[int, int, int] | None:
        # A pattern that fires at all does so at least every 40 years, which bounds this loop.
        while year <= MAXYEAR:
            for candidate in self.months[bisect_left(self.months, month) :]:
                days = self._days_in(year, candidate)
                earliest = day if candidate == month else 1
                if days and earliest <= days[-1]:
                    return year, candidate, _at_least(earliest, days)
            year, month, day = year + 1, 1, 1
        return None

    def _days_in(self, year: int, month: int) -> tuple[int, ...]:
        first_weekday = date(year, month, 1).isoweekday() % 7
        return _matching_days(self.day.text, self.weekday.text, month_length(year, month), first_weekday)

    def _ever_fires(self) -> bool:
        """Which days match depends on a month's length and first weekday alone, and every such pair occurs."""
        lengths = {month_length(year, month) for month in self.months for year in (_COMMON_YEAR, _LEAP_YEAR)}
        return any(
            _matching_days(self.day.text, self.weekday.text, length, first_weekday)
            for length in lengths
            for first_weekday in range(7)
        )


def _parse(expression: object) -> tuple[str, list[Field]]:
    def invalid(problem: str) -> InvalidSchedule:
        return InvalidSchedule(f"invalid cron schedule {show(expression)}: {problem}", field="expression")

    if not isinstance(expression, str):
        raise invalid("it is not text. Give a string such as '30 2 * * *'.")
    if len(expression) > MAX_LENGTH:
        raise invalid(f"it has {len(expression):,} characters. Shorten it to {MAX_LENGTH:,} or fewer.")
    # Before the fields are read: advice on one field could lead to an expression that is valid, and means another time.
    if advice := foreign_form(expression):
        raise invalid(advice)
    text = expression.strip().lower()
    if text.startswith("@") and text not in NICKNAMES:
        raise invalid(f"there is no such nickname. Use one of {', '.join(NICKNAMES)}.")
    words = NICKNAMES.get(text, text).split()
    if len(words) not in (5, 6):
        raise invalid(
            f"it has {len(words)} field{'' if len(words) == 1 else 's'}. "
            "Give five (minute, hour, day-of-month, month, day-of-week), or six with the second first."
        )
    fields = []
    for word, column in zip(["0", *words][-6:], (SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY), strict=True):
        try:
            fields.append(parse_field(word, column))
        except FieldError as error:
            raise invalid(f"in the {column.name} field, {error}") from None
    return text if text in NICKNAMES else " ".join(field.text for field in fields[-len(words) :]), fields


def _at_least(value: int, values: tuple[int, ...]) -> int:
    return values[bisect_left(values, value)]


@lru_cache(maxsize=8192)
def _matching_days(day_text: str, weekday_text: str, length: int, first_weekday: int) -> tuple[int, ...]:
    """The days that both day fields select, in a month of this length that starts on this weekday."""
    days, weekdays = parse_field(day_text.lower(), DAY), parse_field(weekday_text.lower(), WEEKDAY)
    weekday_of = {day: (first_weekday + day - 1) % 7 for day in range(1, length + 1)}
    selected = {*days.values, *([length] if days.last_day else [])}
    for day in days.workdays:
        if day <= length:
            target = length if day == LAST else day
            selected.add(_nearest_workday(target, weekday_of[target], length))
    return tuple(
        day
        for day, weekday in weekday_of.items()
        if day in selected
        and (
            weekday in weekdays.values
            or (weekday, (day + 6) // 7) in weekdays.nth_weekdays
            or (day + 7 > length and (weekday, LAST) in weekdays.nth_weekdays)
        )
    )


def _nearest_workday(day: int, weekday: int, length: int) -> int:
    """The nearest of Monday to Friday that lies in the same month."""
    if weekday == SATURDAY:
        return day - 1 if day > 1 else day + 2
    if weekday == SUNDAY:
        return day + 1 if day < length else day - 2
    return day
