"""The cron schedule: a pattern of wall times, placed in a zone whose clock may jump."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from ._arguments import FIRST_INSTANT
from ._base import Schedule
from ._cron_english import describe_pattern
from ._cron_pattern import Pattern
from ._zones import SECOND, clock_change, offsets_around, read_zone, wall_time
from .kinds import built_in


@built_in("cron")
@dataclass(frozen=True, init=False)
class Cron(Schedule):
    """Fires when the zone's clock matches the expression. If both day fields are restricted, both must match."""

    expression: str
    timezone: str
    _pattern: Pattern = field(init=False, repr=False, compare=False)
    _zone: ZoneInfo = field(init=False, repr=False, compare=False)

    def __init__(self, expression: str, timezone: str | ZoneInfo = "UTC") -> None:
        pattern, zone = Pattern(expression), read_zone(timezone)
        self._set(expression=pattern.text, timezone=zone.key, _pattern=pattern, _zone=zone)

    def describe(self) -> str:
        return f"{describe_pattern(self._pattern)} ({self.timezone})"

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "cron", "expression": self.expression, "timezone": self.timezone}

    @property
    def _restricts_both_days(self) -> bool:
        """True where crontab(5), which takes either day field, may be expected to fire on more days."""
        return self._pattern.restricts_both_days

    def _next_after(self, moment: datetime) -> datetime | None:
        if moment.microsecond:
            moment = moment.replace(microsecond=0)
        try:
            wall = wall_time(moment, self._zone)
        except OverflowError:
            return self._first_pass_from(FIRST_INSTANT) if moment.year == 1 else None
        before, after = offsets_around(wall, self._zone)
        if before == after:
            return self._first_pass_from(wall + SECOND)

        # The clock reads `wall` twice. What may follow: the rest of the first pass, the second pass, later times.
        change = clock_change(wall, self._zone)
        end = change + before
        for offset in (before, after) if self._pattern.is_interval else (before,):
            start = moment + SECOND if offset == before else max(moment + SECOND, change)
            match = self._pattern.first_from(start + offset)
            if match is not None and match < end:
                return match - offset
        return self._first_pass_from(end)

    def _shortest_gap(self) -> timedelta:
        return self._pattern.shortest_gap()

    def _named_time(self, fire: datetime) -> datetime:
        wall, unbroken = wall_time(fire, self._zone), wall_time(fire - SECOND, self._zone) + SECOND
        if unbroken < wall and self._pattern.first_from(wall) != wall:
            return min(wall, self._pattern.first_from(unbroken) or wall)
        return wall

    def _first_pass_from(self, wall: datetime) -> datetime | None:
        """When the clock first reaches, or jumps over, the first match at or after `wall`."""
        match = self._pattern.first_from(wall)
        if match is None:
            return None
        before, after = offsets_around(match, self._zone)
        return clock_change(match, self._zone) if before < after else match - before
