"""The small pieces of English that descriptions share."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time
from itertools import groupby

_POSITIONS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth"}


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def ordinal(number: int) -> str:
    suffix = "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def position(number: int) -> str:
    """Such as "second" or "12th". A negative number counts from the end."""
    if number < 0:
        return "last" if number == -1 else f"{position(-number)}-to-last"
    return _POSITIONS.get(number) or ordinal(number)


def clock_text(at: time) -> str:
    return at.isoformat("seconds" if at.second else "minutes")


def instant_text(instant: datetime) -> str:
    return instant.replace(tzinfo=None).isoformat(" ")


def numbered_units(values: Sequence[int], unit: str) -> str:
    return f"{unit}{'s' if len(values) > 1 else ''} {listed(spans(values, str))}"


def spans(values: Sequence[int], name: Callable[[int], str]) -> list[str]:
    """Name sorted values, joining three or more in a row with "to"."""
    named: list[str] = []
    for run in runs(values):
        named += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return named


def runs(values: Sequence[int]) -> list[list[int]]:
    return [[value for _, value in run] for _, run in groupby(enumerate(values), lambda pair: pair[1] - pair[0])]
