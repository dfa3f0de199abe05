"""The days of a year that a recurrence rule's BY parts name, as a table with a byte for each day.

dateutil walks from a rule's start, and cannot be stopped while it finds nothing. So it is only ever asked about one
year or month. There are 14 kinds of year, by length and first weekday, and they repeat every 400 years.
"""

from calendar import isleap
from collections.abc import Iterator, Sequence
from datetime import MAXYEAR, date
from functools import lru_cache
from itertools import accumulate, chain, compress, pairwise
from typing import Any, Literal, NamedTuple

from ._calendar import month_length
from ._rrule_text import Parts, Weekday

CYCLE_YEARS = 400
#: The bytes of a year's table: a day that the rule names, and padding such as 30 February. Other days are 0.
NAMED, NO_SUCH_DAY = b"\1", b"\2"
MONTH_PLACES, YEAR_PLACES = 31, 12 * 31


def _kind(year: int) -> tuple[bool, int]:
    return isleap(year), date(year, 1, 1).weekday()


def _month_kind(year: int, month: int) -> tuple[int, int]:
    return month_length(year, month), date(year, month, 1).weekday()


_MONTH_EXAMPLES = {
    _month_kind(year, month): date(year, month, 1) for year in range(2001, 2029) for month in range(1, 13)
}
_EXAMPLES = {_kind(year): year for year in range(2001, 2029)}
#: By `year % 400`: a year of the same length that starts on the same weekday.
_ALIKE = [_EXAMPLES[_kind(year)] for year in range(2000, 2000 + CYCLE_YEARS)]


class Year(NamedTuple):
    table: bytes
    #: As the table, with only 0 and 1; or, if there are `times`, how many each day has.
    counts: bytes
    #: Each day's times, if BYSETPOS picks them from a week, month or year.
    times: list[tuple[int, ...]] | None


class Years:
    """A rule's tables. A day is a number, with 0 for 0001-01-01, and has a place in the tables laid end to end.

    Monthly and yearly rules give every month 31 places, so that their INTERVAL too is a fixed number of places.
    """

    def __init__(self, parts: Parts, times: Sequence[int]) -> None:
        self._parts, self._times = parts, times
        self._by_month = parts.freq in ("MONTHLY", "YEARLY")
        self._years: dict[int, Year] = {}
        self._picks: dict[bytes, list[tuple[int, ...]]] = {}
        self.pick_times = bool(parts.bysetpos) and parts.freq in ("WEEKLY", "MONTHLY", "YEARLY")

    def __getitem__(self, year: int) -> Year:
        alike = _ALIKE[year % CYCLE_YEARS]
        if alike not in self._years:
            self._years[alike] = self._build(alike)
        return self._years[alike]

    def cycle_from(self, year: int) -> bytes:
        tables, shift = {alike: self[alike].table for alike in _EXAMPLES.values()}, year % CYCLE_YEARS
        return b"".join(map(tables.__getitem__, _ALIKE[shift:] + _ALIKE[:shift]))

    def every_pick(self) -> set[tuple[int, ...]]:
        """The times that BYSETPOS leaves on a day, for every day that there can be."""
        return set().union(*(self[alike].times or () for alike in _EXAMPLES.values())) - {()}

    def place_of(self, day: int) -> int:
        if not self._by_month:
            return day
        at = date.fromordinal(day + 1)
        return (at.year - 1) * YEAR_PLACES + (at.month - 1) * MONTH_PLACES + at.day - 1

    def day_at(self, place: int) -> int:
        if not self._by_month:
            return place
        months, day = divmod(place, MONTH_PLACES)
        return date(months // 12 + 1, months % 12 + 1, day + 1).toordinal() - 1

    def year_at(self, place: int) -> int:
        return place // YEAR_PLACES + 1 if self._by_month else date.fromordinal(place + 1).year

    def start_of(self, year: int) -> int:
        past = year - 1
        return past * YEAR_PLACES if self._by_month else past * 365 + past // 4 - past // 100 + past // 400

    def _build(self, year: int) -> Year:
        table = _named_days(self._parts, year)
        if self._by_month:
            ends = accumulate((month_length(year, month) for month in range(1, 13)), initial=0)
            table = b"".join(table[first:end].ljust(MONTH_PLACES, NO_SUCH_DAY) for first, end in pairwise(ends))
        counts = table.replace(NO_SUCH_DAY, b"\0")
        if not self.pick_times:
            return Year(table, counts, None)
        if self._by_month:
            size, early, days = MONTH_PLACES if self._parts.freq == "MONTHLY" else YEAR_PLACES, 0, counts
        else:
            # The first and last weeks reach into the years on either side.
            size, early = 7, (date(year, 1, 1).weekday() - self._parts.wkst) % 7
            before, after = _named_days(self._parts, year - 1), _named_days(self._parts, year + 1)
            days = before[len(before) - early :] + counts + after[:6]
        picks = (self._picked(days[first : first + size]) for first in range(0, early + len(table), size))
        times = list(chain.from_iterable(picks))[early : early + len(table)]
        table = _as_bytes(_as_int(table.replace(NAMED, b"\0")) | _as_int(bytes(map(bool, times))), len(table))
        return Year(table, bytes(map(len, times)), times)

    def _picked(self, named: bytes) -> list[tuple[int, ...]]:
        """The times that BYSETPOS leaves on each day of one week, month or year."""
        if named not in self._picks:
            days, each = list(compress(range(len(named)), named)), len(self._times)
            picked: list[tuple[int, ...]] = [()] * len(named)
            for index in indexes(self._parts.bysetpos, len(days) * each):
                picked[days[index // each]] += (self._times[index % each],)
            self._picks[named] = picked
        return self._picks[named]


def indexes(positions: Sequence[int], size: int) -> list[int]:
    """BYSETPOS as indexes into a set of that size, in order."""
    return sorted(
        {position - 1 if position > 0 else size + position for position in positions if abs(position) <= size}
    )


def _named_days(parts: Parts, year: int) -> bytes:
    length = 365 + isleap(year)
    days = _as_int(NAMED * length)
    for allowed in _allowed_by_each_part(parts, year):
        days &= allowed
    return _as_bytes(days, length)


def _allowed_by_each_part(parts: Parts, year: int) -> Iterator[int]:
    """Each part is expanded separately, since rules share parts far more often than whole rules."""
    same_length = date(2004 if isleap(year) else 2001, 1, 1)
    if parts.bymonth:
        yield _expanded("YEARLY", same_length, bymonth=parts.bymonth, byweekday=tuple(range(7)))
    if parts.bymonthday:
        yield _expanded("YEARLY", same_length, bymonthday=parts.bymonthday)
    if parts.byyearday:
        yield _expanded("YEARLY", same_length, byyearday=parts.byyearday)
    if parts.byday:
        # In BYDAY=MO,1TU either will do, but dateutil would ask for both.
        every, first = {day for nth, day in parts.byday if not nth}, date(year, 1, 1).weekday()
        days = _as_int(bytes((first + day) % 7 in every for day in range(7)) * 53)
        numbered = tuple(weekday for weekday in parts.byday if weekday.nth)
        yield days | _numbered_weekdays(numbered, year, parts.nth_is_of_month) if numbered else days


@lru_cache(maxsize=1024)
def _numbered_weekdays(numbered: tuple[Weekday, ...], year: int, of_month: bool) -> int:
    if not of_month:
        return _expanded("YEARLY", date(year, 1, 1), byday=numbered)
    months = (_month_kind(year, month) for month in range(1, 13))
    return _as_int(
        b"".join(
            _as_bytes(_expanded("MONTHLY", _MONTH_EXAMPLES[length, first], byday=numbered), length)
            for length, first in months
        )
    )


@lru_cache(maxsize=4096)
def _expanded(freq: Literal["YEARLY", "MONTHLY"], first: date, byday: tuple[Weekday, ...] = (), **by: Any) -> int:
    """The table of the one year or month that begins on `first`."""
    from dateutil import rrule  # slow to import

    if byday:
        by["byweekday"] = [rrule.weekday(day, nth) for nth, day in byday]
    days, before = bytearray(366), first.toordinal()
    # The interval takes dateutil off the end of the calendar after that one.
    for day in rrule.rrule(getattr(rrule, freq), first, interval=12 * MAXYEAR, **by):
        days[day.toordinal() - before] = 1
    return _as_int(days)


def _as_int(table: bytes | bytearray) -> int:
    """For `&` and `|`, which bytes lack."""
    return int.from_bytes(table, "little")


def _as_bytes(table: int, length: int) -> bytes:
    return table.to_bytes(length, "little")
