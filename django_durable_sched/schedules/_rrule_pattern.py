"""The wall times that a recurrence rule names, found without walking from its start. It knows nothing of zones.

A wall time here is a number of seconds from 0001-01-01. A day fires if the year's table names it and INTERVAL reaches
it. What INTERVAL reaches repeats after a fixed number of places in the tables, which is called the stride.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import MAXYEAR, date
from itertools import accumulate, compress, islice
from math import gcd
from operator import sub
from typing import Any

from ._rrule_text import Parts, refusal
from ._rrule_years import CYCLE_YEARS, MONTH_PLACES, NAMED, NO_SUCH_DAY, YEAR_PLACES, Years, indexes

DAY = 86_400
LAST_SECOND = date.max.toordinal() * DAY - 1

_PLACES = {"DAILY": 1, "WEEKLY": 7, "MONTHLY": MONTH_PLACES, "YEARLY": YEAR_PLACES}
_SECONDS = {"HOURLY": 3600, "MINUTELY": 60}
#: This many steps from day to day cost about as much as one search of a 400-year table.
_MOST_HOPS = 50


class _Times(Sequence[int]):
    """Every sum of one of `bases` and one of `offsets`, as seconds of the day. A list of them could hold 86,400."""

    def __init__(self, bases: Sequence[int], offsets: Sequence[int]) -> None:
        self._bases, self._offsets = bases, offsets

    def __len__(self) -> int:
        return len(self._bases) * len(self._offsets)

    def __getitem__(self, index: Any) -> Any:
        base, offset = divmod(index, len(self._offsets))
        return self._bases[base] + self._offsets[offset]


class Pattern:
    """INTERVAL counts from `start`. Only times from `first` to `last` are named, and COUNT counts those."""

    def __init__(self, parts: Parts, start: int, first: int, last: int) -> None:
        bases, self._offsets = _times_of_day(parts)
        self._years = Years(parts, _Times(bases, self._offsets))
        self._end = self._years.start_of(MAXYEAR + 1)
        # For each day that INTERVAL reaches, the hours or minutes in which it fires, keyed by `place % stride`.
        if parts.freq in _SECONDS:
            self._stride, self._bases = _reached_by_clock(parts, start, bases if self._offsets else [])
        else:
            self._stride, reached = _reached_by_calendar(parts, self._years.place_of(start // DAY))
            self._bases = dict.fromkeys(reached if self._offsets else (), bases)
        self._reached = sorted(self._bases)
        self._step = parts.interval * _SECONDS.get(parts.freq, 0)
        self._first, self._last = first, min(last, LAST_SECOND)
        if parts.count and self.first_from(first) is not None:
            self._last = self._nth(parts.count)

    def first_from(self, wall: int) -> int | None:
        """The first time at or after `wall`."""
        wall = max(wall, self._first)
        if wall > self._last or not self._reached:
            return None
        today, second = divmod(wall, DAY)
        place = self._years.place_of(today)
        while (found := self._first_place_from(place)) is not None:
            day, times = self._years.day_at(found), self._times_at(found)
            index = bisect_left(times, second) if day == today else 0
            if index < len(times):
                wall = day * DAY + times[index]
                return wall if wall <= self._last else None
            place = found + 1
        return None

    def is_once_a_day(self) -> bool:
        if len(self._offsets) == 1 and all(len(bases) == 1 for bases in self._bases.values()):
            return True
        return self._years.pick_times and all(len(times) == 1 for times in self._years.every_pick())

    def shortest_gap(self) -> int:
        """In seconds. If the times differ from day to day, no two may be quite so close; none are closer."""
        offsets: Sequence[int] = [0] if self._years.pick_times else self._offsets
        days: Iterable[Sequence[int]] = self._years.every_pick() if self._years.pick_times else self._bases.values()
        spread = offsets[-1] - offsets[0]
        gaps = [_least_step(offsets)] if len(offsets) > 1 else []
        gaps += [_least_step(bases) - spread for bases in days if len(bases) > 1]
        if apart := self._fewest_days_apart():
            earliest, latest = min(bases[0] for bases in days), max(bases[-1] for bases in days)
            gaps.append(max(apart * DAY + earliest - latest, self._step) - spread)
        return min(gaps, default=(CYCLE_YEARS - 1) * 365 * DAY)

    def _times_at(self, place: int) -> Sequence[int]:
        if self._years.pick_times:
            year = self._years.year_at(place)
            return (self._years[year].times or [])[place - self._years.start_of(year)]
        return _Times(self._bases[place % self._stride], self._offsets)

    def _reached_from(self, place: int) -> int:
        index = bisect_left(self._reached, place % self._stride) % len(self._reached)
        return place + (self._reached[index] - place) % self._stride

    def _first_place_from(self, place: int) -> int | None:
        """Hop to the next day that is reached, then to the next that is named, until one day is both."""
        for _ in range(_MOST_HOPS):
            place = self._reached_from(place)
            if place >= self._end:
                return None
            year = self._years.year_at(place)
            table, start = self._years[year].table, self._years.start_of(year)
            named = table.find(NAMED, place - start)
            place = start + (len(table) if named < 0 else named)
            if named >= 0 and place % self._stride in self._bases:
                return place
        return self._scan_from(place) if place < self._end else None

    def _scan_from(self, place: int) -> int | None:
        """For a rule that fires rarely or never: search 400 years at a time, by slicing their table."""
        year, stride = self._years.year_at(place), self._stride
        table, start = self._years.cycle_from(year), self._years.start_of(year)
        if NAMED not in table:
            return None
        # After this many cycles, the stride falls on the same days again.
        for cycle in islice(range(start, self._end, len(table)), stride // gcd(stride, len(table)) + 1):
            since = max(place, cycle)
            firsts = [since - cycle + (remainder - since) % stride for remainder in self._reached]
            found = [first + steps * stride for first in firsts if (steps := table[first::stride].find(NAMED)) >= 0]
            if found:
                return place if (place := cycle + min(found)) < self._end else None
        return None

    def _nth(self, count: int) -> int:
        """The time at which COUNT runs out, found by adding up whole years."""
        each_day = [0] * self._stride
        for remainder, bases in self._bases.items():
            each_day[remainder] = len(bases) * len(self._offsets)
        each_day *= YEAR_PLACES // self._stride + 2
        today = self._years.place_of(self._first // DAY)
        first_year, left = self._years.year_at(today), count
        for year in range(first_year, first_year + CYCLE_YEARS):
            if year > MAXYEAR:
                return LAST_SECOND
            start = self._years.start_of(year)
            if year > first_year and self._reached_from(start) >= start + YEAR_PLACES:
                continue
            counts = self._years[year].counts
            reached = each_day[start % self._stride : start % self._stride + len(counts)]
            fires, wanted = (counts, reached) if self._years.pick_times else (reached, counts)
            if year == first_year:
                # Count from New Year, and so add the times that come before the first.
                left += sum(compress(fires[: today - start], wanted))
                if fires[today - start] and wanted[today - start]:
                    left += bisect_left(self._times_at(today), self._first % DAY)
            if left <= (total := sum(compress(fires, wanted))):
                totals = list(accumulate(compress(fires, wanted)))
                index = bisect_left(totals, left)
                place = list(compress(range(start, start + len(counts)), wanted))[index]
                return self._years.day_at(place) * DAY + self._times_at(place)[left - totals[index] - 1]
            left -= total
        raise refusal(f"COUNT={count} would last more than {CYCLE_YEARS} years. Lower it, or leave it out.")

    def _fewest_days_apart(self) -> int | None:
        """Among the days that fire in the first 400 years. None if only one does."""
        first, last = (self._years.place_of(wall // DAY) for wall in (self.first_from(0) or 0, self._last))
        year = self._years.year_at(first)
        start = self._years.start_of(year)
        named = self._years.cycle_from(year)[first - start : last - start + 1]
        firing = bytearray(named.translate(bytes.maketrans(NAMED, b"\0")))
        for remainder in self._reached:
            days = slice((remainder - first) % self._stride, None, self._stride)
            firing[days] = named[days]
        table = bytes(firing).replace(NO_SUCH_DAY, b"")
        # Splitting makes an object of every gap, so the short ones, which may be many, are looked for first.
        for between in range(7):
            if NAMED + bytes(between) + NAMED in table:
                return between + 1
        return min(map(len, table.split(NAMED)[1:-1]), default=-1) + 1 or None


def _times_of_day(parts: Parts) -> tuple[list[int], list[int]]:
    """The start of each hour or minute in which the rule fires, and the offsets within one. Both are in seconds."""
    hours, minutes = [hour * 3600 for hour in parts.byhour], [minute * 60 for minute in parts.byminute]
    if parts.freq == "MINUTELY":
        bases, offsets = [hour + minute for hour in hours for minute in minutes], list(parts.bysecond)
    else:
        bases, offsets = hours, [minute + second for minute in minutes for second in parts.bysecond]
    if parts.bysetpos and parts.freq in _SECONDS:
        return bases, [offsets[index] for index in indexes(parts.bysetpos, len(offsets))]
    if parts.bysetpos and parts.freq == "DAILY":
        times = _Times(bases, offsets)
        return [0], [times[index] for index in indexes(parts.bysetpos, len(times))]
    return bases, offsets


def _reached_by_calendar(parts: Parts, start: int) -> tuple[int, list[int]]:
    if parts.interval == 1:
        return 1, [0]
    size = _PLACES[parts.freq]
    stride = size * parts.interval
    # Day 0 is a Monday.
    first = start - (start - (parts.wkst if parts.freq == "WEEKLY" else 0)) % size
    return stride, [place % stride for place in range(first, first + size)]


def _reached_by_clock(parts: Parts, start: int, bases: list[int]) -> tuple[int, dict[int, list[int]]]:
    """An hour or minute fires on the days when it is a whole number of intervals from the start. Solve for the day."""
    unit = _SECONDS[parts.freq]
    common = gcd(parts.interval, DAY // unit)
    stride = parts.interval // common
    inverse = pow(DAY // unit // common, -1, stride)
    reached: dict[int, list[int]] = {}
    for base in bases:
        steps, rest = divmod(start // unit - base // unit, common)
        if not rest:
            reached.setdefault(steps * inverse % stride, []).append(base)
    return stride, reached


def _least_step(values: Sequence[int]) -> int:
    steps: Iterable[int] = map(sub, values[1:], values)
    return min(steps)
