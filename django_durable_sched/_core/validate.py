"""Checks on single values. Each returns the value as it is stored, or raises `InvalidInput`."""

import re
from collections.abc import Callable, Collection
from datetime import datetime, timedelta, timezone
from difflib import get_close_matches
from typing import Any

from django.utils.functional import Promise

from ..exceptions import InvalidInput

Duration = float | timedelta

MAX_NAME = 200
MAX_INTEGER = 2**31 - 1
# Far beyond any real use, and small enough that adding one to a date cannot overflow.
MAX_DURATION = timedelta(days=36_525)
UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def show(value: object) -> str:
    """A value as an error message quotes it: escaped, and short."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "<a huge integer>"
    shown = repr(value)
    return shown if len(shown) <= 80 else f"{shown[:77]}..."


def suggestion(value: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    nearest = get_close_matches(value, known, n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def optional(check: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    return lambda value, field: None if value is None else check(value, field)


def storable(value: str, field: str) -> str:
    if found := UNSTORABLE.search(value):
        what = "a NUL character" if found[0] == "\0" else "a lone surrogate"
        raise InvalidInput(f"{field} contains {what}, which cannot be stored: {show(value)}. Remove it.", field)
    return value


def made_storable(text: str) -> str:
    """For text that nobody could be asked to correct: NULs and lone surrogates are replaced."""
    return UNSTORABLE.sub("\ufffd", text)


def name(value: object, field: str, *, blank: bool = False) -> str:
    """A short identifier, such as a name, topic, tenant or key."""
    if isinstance(value, Promise):
        value = str(value)
    if not isinstance(value, str):
        raise InvalidInput(f"{field} must be a string, not {show(value)}.", field)
    if not blank and not value.strip():
        raise InvalidInput(f"{field} is empty. Give it 1 to {MAX_NAME} characters.", field)
    if len(value) > MAX_NAME:
        raise InvalidInput(f"{field} {show(value)} has {len(value):,} characters. The limit is {MAX_NAME}.", field)
    return storable(str.__str__(value), field)


def pattern(value: object, field: str) -> str:
    """A topic, or a prefix that ends in `*`."""
    text = name(value, field)
    if "*" in text[:-1]:
        raise InvalidInput(f"{field} {text!r} has a * before its end. Use a topic, or a prefix and *.", field)
    return text


def choice(value: object, field: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidInput(f"{field} {show(value)} is unknown. Use one of: {', '.join(choices)}.", field)
    return str.__str__(value)


def flag(value: object, field: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"{field} must be True or False, not {show(value)}.", field)
    return value


def integer(value: object, field: str, *, least: int = -MAX_INTEGER, most: int = MAX_INTEGER) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InvalidInput(f"{field} must be a whole number from {least:,} to {most:,}, not {show(value)}.", field)
    return int(value)


def duration(value: object, field: str, *, zero: bool = True) -> timedelta:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise InvalidInput(f"{field} must be seconds or a timedelta, not {show(value)}.", field)
    if not 0 <= seconds <= MAX_DURATION.total_seconds() or (seconds < 1e-6 and not zero):
        least = "0 or more" if zero else "more than 0"
        raise InvalidInput(f"{field} must be {least} and at most 100 years, not {show(value)}.", field)
    return value if isinstance(value, timedelta) else timedelta(seconds=seconds)


def moment(value: object, field: str) -> datetime:
    """An aware datetime, in UTC."""
    if not isinstance(value, datetime):
        raise InvalidInput(f"{field} must be a datetime, not {show(value)}.", field)
    if value.utcoffset() is None:
        raise InvalidInput(f"{field} {value.isoformat()} is naive. Give it a time zone, such as UTC.", field)
    if not 1000 <= value.year <= 9998:
        raise InvalidInput(f"{field} {value.isoformat()} is out of range. Use a year from 1000 to 9998.", field)
    return value.astimezone(timezone.utc)
