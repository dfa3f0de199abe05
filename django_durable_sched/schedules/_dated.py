"""Schedules that fire at one local time on certain dates, and whose period is a date, a week or a month."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django_durable_sched.exceptions import InvalidSchedule

from ._arguments import UTC, read_time_of_day, show, to_utc
from ._base import Schedule
from ._calendar import DAY, WEEKDAY_NUMBERS, WEEKDAYS, month_length
from ._english import clock_text, ordinal
from ._periods import month_period, week_period
from ._zones import read_zone
from .kinds import built_in


class _Dated(Schedule):
    at: time
    _zone: ZoneInfo
    _dated, _catch_up = True, timedelta(hours=24)

    def __init__(self, at: time | str, timezone: str | ZoneInfo = "UTC") -> None:
        zone = read_zone(timezone)
        self._set(at=read_time_of_day(at), timezone=zone.key, _zone=zone)

    def period(self, fire_time: datetime) -> str:
        return self._period_of(self._named_date(to_utc(fire_time, "fire_time")))

    def _named_time(self, fire: datetime) -> datetime:
        day = self._named_date(fire)
        return datetime.combine(day, self.at, UTC) if self._is_fire_of(day, fire) else super()._named_time(fire)

    def _named_date(self, fire_time: datetime) -> date:
        day = self._local_date(fire_time)
        with suppress(OverflowError):
            # A clock change can push a fire over midnight. If a zone skips a whole date, that date's fire may
            # coincide with the next date's. They fire once, with the period of the date that exists.
            if not self._is_fire_of(day, fire_time) and self._is_fire_of(day - DAY, fire_time):
                day -= DAY
        return day

    def _next_after(self, moment: datetime) -> datetime:
        today = self._local_date(moment)
        # Yesterday's fire is still to come if a clock change pushed it over midnight.
        day = self._first_date_from(today - DAY if today > date.min else today)
        while (fire := self._fire_on(day)) <= moment:
            day = self._first_date_from(day + DAY)
        return fire.astimezone(UTC)

    def _fire_on(self, day: date) -> datetime:
        # With fold=0, a skipped time is read with the offset from before the gap, which makes it later by the
        # gap's length, and a repeated time is read as its first pass.
        return datetime.combine(day, self.at, self._zone)

    def _is_fire_of(self, day: date, instant: datetime) -> bool:
        return self._fire_on(day).astimezone(UTC) == instant and self._first_date_from(day) == day

    def _local_date(self, instant: datetime) -> date:
        try:
            return instant.astimezone(self._zone).date()
        except OverflowError:
            return instant.date()

    @abstractmethod
    def _first_date_from(self, day: date) -> date:
        """The first date that the rule names, on or after `day`."""

    @abstractmethod
    def _period_of(self, day: date) -> str: ...


@built_in("daily")
@dataclass(frozen=True, init=False)
class Daily(_Dated):
    """Fires each day at a local time. Its period is the local date."""

    at: time
    timezone: str
    _fired_within = DAY

    def describe(self) -> str:
        return f"Every day at {clock_text(self.at)} ({self.timezone})"

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "daily", "at": clock_text(self.at), "timezone": self.timezone}

    def _first_date_from(self, day: date) -> date:
        return day

    def _shortest_gap(self) -> timedelta:
        return DAY

    def _period_of(self, day: date) -> str:
        return day.isoformat()


@built_in("weekly")
@dataclass(frozen=True, init=False)
class Weekly(_Dated):
    """Fires on one weekday at a local time. Its period is the ISO week, or with `next_week` the week after."""

    day: str
    at: time
    timezone: str
    next_week: bool
    _fired_within = 14 * DAY  # with `next_week`

    def __init__(self, day: str, at: time | str, timezone: str | ZoneInfo = "UTC", next_week: bool = False) -> None:
        name = day.strip().lower() if isinstance(day, str) else ""
        if name not in WEEKDAY_NUMBERS:
            raise InvalidSchedule(
                f"day {show(day)} is not a weekday. Give its English name, such as 'mon' or 'Monday'.", field="day"
            )
        if not isinstance(next_week, bool):
            raise InvalidSchedule(
                f"next_week {show(next_week)} is not a boolean. Give True or False.", field="next_week"
            )
        self._set(day=name[:3], next_week=next_week)
        super().__init__(at, timezone)

    def describe(self) -> str:
        weekday = WEEKDAYS[WEEKDAY_NUMBERS[self.day]]
        purpose = ", for the following week" if self.next_week else ""
        return f"Every {weekday} at {clock_text(self.at)}{purpose} ({self.timezone})"

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": "weekly",
            "day": self.day,
            "at": clock_text(self.at),
            "timezone": self.timezone,
            "next_week": self.next_week,
        }

    def _first_date_from(self, day: date) -> date:
        return day + (WEEKDAY_NUMBERS[self.day] - day.isoweekday()) % 7 * DAY

    def _shortest_gap(self) -> timedelta:
        return 7 * DAY

    def _period_of(self, day: date) -> str:
        return week_period(day, next_week=self.next_week)


@built_in("monthly")
@dataclass(frozen=True, init=False)
class Monthly(_Dated):
    """Fires on one day of the month, or the last day of a shorter month, at a local time. Its period is the month."""

    day: int
    at: time
    timezone: str
    _fired_within = 31 * DAY

    def __init__(self, day: int, at: time | str, timezone: str | ZoneInfo = "UTC") -> None:
        if isinstance(day, bool) or not isinstance(day, int) or not 1 <= day <= 31:
            raise InvalidSchedule(
                f"day {show(day)} is not a day of the month. Give a whole number from 1 to 31.", field="day"
            )
        self._set(day=day)
        super().__init__(at, timezone)

    def describe(self) -> str:
        shorter = ", or on the last day of a shorter month," if self.day > 28 else ""
        return f"Every month on the {ordinal(self.day)}{shorter} at {clock_text(self.at)} ({self.timezone})"

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "monthly", "day": self.day, "at": clock_text(self.at), "timezone": self.timezone}

    def _first_date_from(self, day: date) -> date:
        length = month_length(day.year, day.month)
        if day.day > self.day:
            return self._first_date_from(day + (length - day.day + 1) * DAY)
        return date(day.year, day.month, min(self.day, length))

    def _shortest_gap(self) -> timedelta:
        return 28 * DAY  # from January or from February, whatever the day

    def _period_of(self, day: date) -> str:
        return month_period(day)
