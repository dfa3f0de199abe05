"""The recurrence rule schedule: a pattern of wall times, less its exceptions, placed in a zone whose clock may jump."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from ._arguments import FIRST_INSTANT, LAST_INSTANT, read_instant, to_utc
from ._base import Schedule
from ._periods import instant_period
from ._rrule_english import describe_rule
from ._rrule_pattern import DAY, LAST_SECOND, Pattern
from ._rrule_text import Parts, Stamp, read_rule, refusal
from ._zones import SECOND, clock_change, offset_at, offsets_around, read_zone, wall_time
from .kinds import built_in

_DAY = timedelta(days=1)


@built_in("rrule")
@dataclass(frozen=True, init=False)
class RRule(Schedule):
    """Fires as an RFC 5545 recurrence rule says, on the zone's clock, from `start`.

    Its period is the local date if it can fire only once a day, and otherwise the instant.
    """

    rule: str
    start: datetime
    timezone: str
    if TYPE_CHECKING:  # so that they are not fields
        _zone: ZoneInfo
        _parts: Parts
        _pattern: Pattern
        _until: datetime
        _skipped_days: frozenset[int]
        _skipped_times: frozenset[int]
        _first: datetime

    _fired_within = _DAY

    def __init__(self, rule: str, start: datetime | str, timezone: str | ZoneInfo = "UTC") -> None:
        zone, start = read_zone(timezone), read_instant(start, "start").replace(microsecond=0)
        parts = read_rule(rule, start, zone)
        self._set(rule=str(parts), start=start, timezone=zone.key, _zone=zone)
        wall = wall_time(start, zone)
        parts = parts.completed(wall)
        self._set(
            _parts=parts,
            _pattern=Pattern(parts, _seconds(wall), self._first_pass_from(start), self._last_wall(parts.until)),
            _until=parts.until.at if parts.until and parts.until.form == "utc" else LAST_INSTANT,
            _skipped_days=frozenset(_seconds(stamp.at) // DAY for stamp in parts.exdates if stamp.form == "date"),
            _skipped_times=frozenset(time for stamp in parts.exdates for time in self._times_skipped_by(stamp)),
        )
        self._set(_first=self._first_fire(), _dated=self._pattern.is_once_a_day())

    def describe(self) -> str:
        return f"{describe_rule(self._parts, wall_time(self.start, self._zone), self._zone)} ({self.timezone})"

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "rrule", "rule": self.rule, "start": instant_period(self.start), "timezone": self.timezone}

    def period(self, fire_time: datetime) -> str:
        fire_time = to_utc(fire_time, "fire_time")
        if not self._dated:
            return instant_period(fire_time)
        try:
            return self._named_time(fire_time).date().isoformat()
        except OverflowError:
            return fire_time.date().isoformat()

    def __reduce__(self) -> tuple[type["RRule"], tuple[str, datetime, str]]:
        """A pickle holds the arguments, and none of the tables."""
        return type(self), (self.rule, self.start, self.timezone)

    def _shortest_gap(self) -> timedelta | None:
        return self._pattern.shortest_gap() * SECOND if self.next_after(self._first) else None

    def _named_time(self, fire: datetime) -> datetime:
        """If a clock change moves a skipped time onto one that also fires, the time that exists is returned."""
        read, *skipped = self._walls_of(fire)
        return skipped[0] if skipped and self._names(skipped[0]) and not self._names(read) else read

    def _next_after(self, moment: datetime) -> datetime | None:
        return self._first if moment < self._first else self._fire_from(moment.replace(microsecond=0) + SECOND)

    def _first_fire(self) -> datetime:
        with suppress(OverflowError):
            if fire := self._fire_from(self.start):
                return fire
        if self._parts.until and self._last_wall(self._parts.until) < _seconds(wall_time(self.start, self._zone)):
            raise refusal("it never fires, since UNTIL is before the start. Give a later UNTIL.")
        if self._parts.exdates and self._pattern.first_from(0) is not None:
            raise refusal("it never fires, since EXDATE takes away every occurrence.")
        until = " and UNTIL" if self._parts.until else " and the end of the calendar"
        raise refusal(f"it never fires: no time between the start{until} matches all of its parts.")

    def _fire_from(self, instant: datetime) -> datetime | None:
        """The first fire at or after a whole second.

        A skipped time fires later by the gap's length, so it may fall among, or on, the times that follow the gap.
        """
        fires = []
        if len(walls := self._walls_of(instant)) > 1:
            # The clock has just jumped, and the times that it skipped are still firing.
            skipped = self._match_from(_seconds(walls[1]))
            if skipped and skipped < walls[0] and self._is_skipped(skipped):
                fires.append(self._instant_of(skipped))
        if match := self._match_from(self._first_pass_from(instant)):
            fires.append(self._instant_of(match))
            if self._is_skipped(match):
                gap_end = wall_time(clock_change(match, self._zone), self._zone)
                if following := self._match_from(_seconds(gap_end)):
                    fires.append(self._instant_of(following))
        return fire if fires and (fire := min(fires)) <= self._until else None

    def _match_from(self, wall: int) -> datetime | None:
        """The first wall time at or after `wall` that the rule names and no EXDATE takes away."""
        while (match := self._pattern.first_from(wall)) is not None:
            if match // DAY in self._skipped_days:
                wall = (match // DAY + 1) * DAY
            elif match in self._skipped_times:
                wall = match + 1
            else:
                return FIRST_INSTANT + timedelta(seconds=match)
        return None

    def _names(self, wall: datetime) -> bool:
        return self._match_from(_seconds(wall)) == wall

    def _first_pass_from(self, instant: datetime) -> int:
        """The first wall time that the clock had not read before `instant`. A repeated time fires on its first pass."""
        wall = wall_time(instant, self._zone)
        before, after = offsets_around(wall, self._zone)
        if before > after and wall - instant == after:
            wall = clock_change(wall, self._zone) + before
        return _seconds(wall)

    def _instant_of(self, wall: datetime) -> datetime:
        """A wall time as an instant. If it is skipped or repeated, the offset from before the clock change applies."""
        return wall - (self._zone.utcoffset(wall) or timedelta())

    def _is_skipped(self, wall: datetime) -> bool:
        before, after = offsets_around(wall, self._zone)
        return before < after

    def _walls_of(self, instant: datetime) -> list[datetime]:
        """What the clock reads, and then the skipped time that also fires at `instant`, if there is one."""
        now, earlier = offset_at(instant, self._zone), self._offset_a_day_before(instant)
        if earlier < now and self._is_skipped(instant + earlier):
            return [instant + now, instant + earlier]
        return [instant + now]

    def _offset_a_day_before(self, instant: datetime) -> timedelta:
        """No clock change is longer than a day. None happened in the year 1, where the day before may not exist."""
        return offset_at(instant - _DAY if instant.year > 1 else instant, self._zone)

    def _last_wall(self, until: Stamp | None) -> int:
        if until is None:
            return LAST_SECOND
        if until.form != "utc":
            return _seconds(until.at) + (DAY - 1 if until.form == "date" else 0)
        try:
            return self._first_pass_from(until.at + SECOND) - 1
        except OverflowError:
            return 0 if until.at.year == 1 else LAST_SECOND

    def _times_skipped_by(self, exdate: Stamp) -> list[int]:
        """An EXDATE with a time takes away an instant, and so every wall time that fires then."""
        if exdate.form != "date":
            with suppress(OverflowError):
                instant = exdate.at if exdate.form == "utc" else self._instant_of(exdate.at)
                return [_seconds(wall) for wall in self._walls_of(instant) if self._instant_of(wall) == instant]
        return []


def _seconds(wall: datetime) -> int:
    since = wall - FIRST_INSTANT
    return since.days * DAY + since.seconds
