"""Writing another dialect's cron fields in ours."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..schedules import Cron, read_zone
from ..schedules.cron_fields import DAY, HOUR, MINUTE, MONTH, WEEKDAY, Column, FieldError, parse_field

COLUMNS = (MINUTE, HOUR, DAY, MONTH, WEEKDAY)
# Every zone that puts its clocks back repeats one of these hours.
_NIGHT = frozenset({21, 22, 23, 0, 1, 2, 3})


class Selection(NamedTuple):
    """A field as it was written, and the values that it selects where it was written. Sunday is 0."""

    text: str
    values: Collection[int]


def cron(fields: Sequence[Selection], zone: str) -> Cron:
    """The schedule on which all five fields match, in the source's own spelling wherever that means the same."""
    texts = [_spelling(field, column) for field, column in zip(fields, COLUMNS, strict=True)]
    minute, hour = fields[:2]
    is_fixed = not minute.text.startswith("*") and not hour.text.startswith("*")
    if is_fixed and _NIGHT.intersection(hour.values) and read_zone(zone).key not in ("UTC", "Etc/UTC"):
        # When the clocks go back, our ranges fire in both passes of the hour. A list fires once, as the source did.
        texts[:2] = _listed(minute.values), _listed(hour.values)
    return Cron(" ".join(texts), zone)


def plain_values(text: str, column: Column) -> frozenset[int]:
    """What a field selects in our dialect, without our additions to crontab(5). Raises `FieldError`."""
    parsed = parse_field(text.lower(), column)
    if parsed.last_day or parsed.workdays or parsed.nth_weekdays or "?" in text:
        raise FieldError(f"{text!r} uses L, W, # or ?, which cron does not know. Create this job by hand.")
    return frozenset(parsed.values)


def _spelling(field: Selection, column: Column) -> str:
    with suppress(FieldError):
        if plain_values(field.text, column) == set(field.values):
            return field.text
    return _listed(field.values) if column in (MINUTE, HOUR) else _in_ranges(field.values)


def _listed(values: Collection[int]) -> str:
    return ",".join(map(str, sorted(values)))


def _in_ranges(values: Collection[int]) -> str:
    firsts = sorted(value for value in values if value - 1 not in values)
    lasts = sorted(value for value in values if value + 1 not in values)
    return ",".join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
