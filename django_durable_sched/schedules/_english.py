"""The small pieces of English that descriptions share."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time, timedelta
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


def spelt(duration: timedelta, *, in_words: bool = False) -> str:
    """A duration, exactly: as people type it, "1h 30m", or in words, "1 hour and 30 minutes"."""
    hours, rest = divmod(duration.seconds, 3600)
    seconds = f"{rest % 60}.{duration.microseconds:06}".rstrip("0").rstrip(".")
    amounts = {"day": str(duration.days), "hour": str(hours), "minute": str(rest // 60), "second": seconds}
    parts = [(amount, unit) for unit, amount in amounts.items() if amount != "0"] or [("0", "second")]
    if in_words:
        return listed(f"{amount} {unit}{'' if amount == '1' else 's'}" for amount, unit in parts)
    return " ".join(amount + unit[0] for amount, unit in parts)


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
