"""Recognising what other schedulers write where we expect a cron expression."""

import re
from typing import NamedTuple

from ._arguments import show
from ._calendar import WEEKDAYS

_ZONE_FIRST = re.compile(r"""(?:cron_)?tz ?= ?["']?(?P<zone>[^ "';]+)["';]* ?(?P<rest>.*)""", re.IGNORECASE)
_ZONE_LAST = re.compile(r"(?P<rest>.+) (?P<zone>[a-z_]{4,}/[a-z][\w/+-]+|etc/\S+|utc|gmt)", re.IGNORECASE)
_YEARS = re.compile(r"\*(?:/[0-9]+)?|[0-9]{4}[0-9,/-]*")
# Not the number of a step, nor that of a week after #.
_WEEKDAY_NUMBER = re.compile(r"(?<![0-9/#])0?([1-7])(?![0-9])")
_SUNDAY_AS_ZERO = re.compile(r"(?<![0-9/#])0+(?![0-9])")


class Readings(NamedTuple):
    """One day-of-week field in names, which mean the same everywhere."""

    written: str
    ours: str
    quartz: str


def weekday_readings(expression: str) -> Readings | None:
    """For a valid expression that looks like Quartz's, where Sunday is 1, and would fire on other days there."""
    fields = expression.split()
    # Quartz demands ? in one of the day fields, and has no weekday 0.
    if fields[-3:-2] != ["?"] or fields[-1] == "1-7" or _SUNDAY_AS_ZERO.search(fields[-1]):
        return None
    readings = Readings(fields[-1], _named(fields[-1], sunday=0), _named(fields[-1], sunday=1))
    return readings if readings.ours != readings.quartz else None


def foreign_form(expression: str) -> str | None:
    """What to write instead, if this is another scheduler's form. It is None for every expression of ours."""
    text = " ".join(expression.split())
    if zoned := _ZONE_FIRST.fullmatch(text) or _ZONE_LAST.fullmatch(text):
        rest = show(zoned["rest"]) if zoned["rest"] else "the fields"
        return f"an expression holds no time zone. Give {show(zoned['zone'])} as the timezone, and write {rest} alone."
    text = text.lower()
    if re.match(r"rate ?\(|@every\b", text):
        return "it is an interval, as AWS or Go writes one. Use an 'every' schedule."
    if re.match(r"at ?\(", text):
        return "it is AWS's form for a single time. Use a 'once' schedule."
    wrapped = re.fullmatch(r"cron ?\((.*)\)", text)
    fields = (wrapped[1] if wrapped else text).split()
    if len(fields) == 6 and _YEARS.fullmatch(fields[5]):
        if wrapped or "?" in (fields[2], fields[4]) or re.match(r"[12][0-9]{3}", fields[5]):
            return f"it is in AWS's form, with the year last. {_rewritten(fields)}"
    elif len(fields) == 7 and _YEARS.fullmatch(fields[6]):
        return f"it has 7 fields, as in Quartz's form with the year last. {_rewritten(fields)}"
    return None


def _rewritten(fields: list[str]) -> str:
    *times, day, month, weekday, year = fields
    # A form with a year but no ? comes from a cron that counts weekdays as we do.
    if "?" in (day, weekday):
        weekday = "sat" if weekday == "l" else _named(weekday, sunday=1)
    ours = [*times, day, month, weekday]
    highs = (59, 59, 23, 31, 12, "sat")[-len(ours) :]
    # In Quartz and AWS, 5/15 is every 15th value from 5 on.
    ours = [re.sub(r"(^|,)(\w+)/", rf"\1\2-{high}/", field) for field, high in zip(ours, highs, strict=True)]
    advice = f"Write {show(' '.join(ours).replace('?', '*'))}."
    return advice if year == "*" else f"{advice} To keep to certain years, give the job a start and an end."


def _named(field: str, *, sunday: int) -> str:
    return _WEEKDAY_NUMBER.sub(lambda number: WEEKDAYS[(int(number[1]) - sunday) % 7][:3].lower(), field)
