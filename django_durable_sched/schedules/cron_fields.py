"""The grammar of cron's fields and nicknames, which `Cron` and the importers share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from ._arguments import show
from ._calendar import MONTH_NUMBERS, SUNDAY, WEEKDAY_NUMBERS

LAST = -1
NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}

_RANGE = re.compile(r"(?:(?P<all>[*?])|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>.*))?", re.ASCII)
_NEAREST_WORKDAY = re.compile(r"([0-9]+|l)w")
_NTH_WEEKDAY = re.compile(r"(\w+)(?:l|#(.*))", re.ASCII)


class FieldError(ValueError):
    """A field breaks the grammar. The message says how, and what would be right."""


@dataclass(frozen=True, eq=False)
class Column:
    """One of the six places in an expression."""

    name: str
    low: int
    high: int
    names: Mapping[str, int] = field(default_factory=dict)
    also: str = ""


SECOND = Column("second", 0, 59)
MINUTE = Column("minute", 0, 59)
HOUR = Column("hour", 0, 23)
DAY = Column("day-of-month", 1, 31, also=", L, LW or a day followed by W")
MONTH = Column("month", 1, 12, MONTH_NUMBERS, also=" or a name such as jan")
WEEKDAY = Column("day-of-week", 0, 7, WEEKDAY_NUMBERS, also=", a name such as mon, or a form such as 5L or 5#3")


@dataclass(frozen=True)
class Field:
    """What a field selects. `LAST` stands for the L of `LW` in `workdays`, and of `5L` in `nth_weekdays`."""

    text: str
    values: tuple[int, ...]
    last_day: bool
    workdays: frozenset[int]
    nth_weekdays: frozenset[tuple[int, int]]

    @property
    def restricted(self) -> bool:
        return self.text not in ("*", "?")


@lru_cache(maxsize=1024)
def parse_field(text: str, column: Column) -> Field:
    """Read a field given in lower case."""
    ranges, workdays, nth_weekdays, spelt = set(), set(), set(), []
    for item in text.split(","):
        if column is DAY and item == "l":
            item = "L"
        elif column is DAY and (match := _NEAREST_WORKDAY.fullmatch(item)):
            workdays.add(LAST if match[1] == "l" else _value(match[1], column))
            item = item.upper()
        elif column is WEEKDAY and (match := _NTH_WEEKDAY.fullmatch(item)):
            nth_weekdays.add((_value(match[1], column) % 7, _nth(match[2])))
            item = f"{match[1]}L" if match[2] is None else item
        else:
            ranges.add(_range(item, column))
        spelt.append(item)
    values = {value % 7 if column is WEEKDAY else value for value in _expand(ranges)}
    return Field(",".join(spelt), tuple(sorted(values)), "L" in spelt, frozenset(workdays), frozenset(nth_weekdays))


def _range(item: str, column: Column) -> tuple[int, int, int]:
    """Read `*`, a value or a range, with any step, as (first, last, step)."""
    match = _RANGE.fullmatch(item)
    if match is None:
        raise FieldError(f"{show(item)} is not a value, a range or *. Write a list like 1,5-9,*/10.")
    if match["all"] == "?" and column not in (DAY, WEEKDAY):
        raise FieldError("? belongs in the two day fields only. Write *.")
    if match["all"]:
        return column.low, column.high, _step(match["step"])
    if column is DAY and match["first"] == "l":
        raise FieldError(f"{show(item)} is not supported: L takes no offset or step. Write L, LW or a day's number.")
    first = _value(match["first"], column)
    if match["last"] is None:
        if match["step"] is not None:
            step = _step(match["step"])
            raise FieldError(f"the step in {show(item)} needs * or a range. Write {first}-{column.high}/{step}.")
        return first, first, 1
    last = _value(match["last"], column)
    if column is WEEKDAY and first != SUNDAY and match["last"] in ("sun", "sunday"):
        last = 7
    if first > last:
        raise FieldError(f"the range {show(item)} is inverted. Write {first}-{column.high},{column.low}-{last}.")
    return first, last, _step(match["step"])


def _value(text: str, column: Column) -> int:
    value = int(text) if text.isdigit() else column.names.get(text)
    if value is None or not column.low <= value <= column.high:
        raise FieldError(f"{show(text)} is not allowed. Use a number from {column.low} to {column.high}{column.also}.")
    return value


def _step(text: str | None) -> int:
    if text is None:
        return 1
    if not (text.isascii() and text.isdigit() and int(text)):
        raise FieldError(f"{show(text)} is not a step. Follow / with a whole number, 1 or more.")
    return int(text)


def _nth(text: str | None) -> int:
    if text is None:
        return LAST
    if text.lstrip("0") not in ("1", "2", "3", "4", "5"):
        raise FieldError(f"{show(text)} is not a week of the month. Follow # with a number from 1 to 5.")
    return int(text)


def _expand(ranges: set[tuple[int, int, int]]) -> set[int]:
    # croniter reads a range of one value, such as 5-5, as the whole field, so it is not given those.
    values = {first for first, _, _ in ranges}
    spans = ",".join(f"{first}-{last}/{step}" for first, last, step in ranges if first + step <= last)
    if spans:
        from croniter import croniter  # slow to import

        # Every field fits in the minute's place, where croniter has no aliases and does not wrap at Sunday.
        minutes = croniter.expand(f"{spans} 0 1 1 0")[0][0]
        values.update(range(60) if "*" in minutes else map(int, minutes))
    return values
