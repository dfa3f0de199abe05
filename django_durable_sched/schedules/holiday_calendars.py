"""The calendars of the `holidays` package, which is an extra and is imported only when a calendar is asked for."""

import re
import warnings
from calendar import isleap
from collections.abc import Iterable
from datetime import date, timedelta
from difflib import get_close_matches
from functools import cache, lru_cache
from importlib import import_module
from threading import Lock
from typing import Any, NamedTuple

from django_durable_sched.exceptions import InvalidSchedule

from ._arguments import show

_LONGEST_CODE = 80
# Not a comma: whoever writes "US,CA" means two countries, and must not be given California.
_SEPARATOR = re.compile(r"[\s_/:\N{EN DASH}-]+")
# Two threads in `catch_warnings` would each restore the other's filters.
_FILTERS = Lock()


class Year(NamedTuple):
    holidays: frozenset[date]
    #: The days of that year's weekend, less those that are worked to make up for a longer holiday.
    weekends: frozenset[date]


def choices() -> list[tuple[str, str]]:
    """The code and English name of each country, its subdivisions, and then each market. Empty without the extra."""
    try:
        return list(_choices())
    except InvalidSchedule:
        return []


def read_code(value: object) -> str:
    """The clean spelling of a calendar's code: "DE-BY" for "de_by", "US" for "usa"."""
    text = value.strip() if isinstance(value, str) and len(value) <= _LONGEST_CODE else ""
    codes = _codes()
    if code := codes.get(_folded(text)):
        return code
    # A country's name may hold separators too, so try the longest first.
    splits = [(text[: each.start()], text[each.end() :]) for each in _SEPARATOR.finditer(text)]
    place, part = next((split for split in reversed(splits) if _folded(split[0]) in codes), ("", ""))
    if country := codes.get(_folded(place)):
        entity = _entity(country)
        if found := _subdivisions(country).get(_folded(part)):
            return f"{country}-{found}"
        advice = f"Give {country!r} alone"
        if entity.subdivisions:
            advice += f", or with a subdivision such as '{country}-{entity.subdivisions[0]}'"
        advice = (
            _guess(part, {key: f"{country}-{each}" for key, each in _subdivisions(country).items()}) or f"{advice}."
        )
    else:
        advice = _guess(text, codes) or "Give a country, subdivision or market, such as 'US', 'DE-BY' or 'NYSE'."
    raise InvalidSchedule(f"holidays {show(value)} is not a known calendar. {advice}", field="holidays")


@lru_cache(maxsize=2048)
def year_of(code: str, year: int) -> Year:
    """One year of a calendar. A year for which the package has no data has its weekends, and no holidays."""
    # The package's calendars fill themselves as they are read, so threads share only this frozen copy.
    name, _, subdivision = code.partition("-")
    days = (date(year, 1, 1) + timedelta(days=count) for count in range(365 + isleap(year)))
    # It warns of a year that it knows only in part, and a site that makes errors of warnings would lose its job.
    with _FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        calendar = _entity(name)(years=year, subdiv=subdivision or None)
        weekends = frozenset(day for day in days if calendar.is_weekend(day) and not calendar.is_working_day(day))
    return Year(frozenset(calendar), weekends)


@cache
def _choices() -> list[tuple[str, str]]:
    found = []
    for module, (_, code, *_) in _package().registry.COUNTRIES.items():
        entity, name = _entity(code), _title(module)
        names = {part: alias for alias, part in reversed(entity.subdivisions_aliases.items()) if not alias.isupper()}
        found += [
            (code, name),
            *((f"{code}-{part}", f"{name}: {names.get(part, part)}") for part in entity.subdivisions),
        ]
    return found + [(code, f"{_title(module)} ({code})") for module, code in _markets()]


@cache
def _codes() -> dict[str, str]:
    """Each way to write a country or market, folded, and the code that is stored for it."""
    codes = {_folded(code): code for _, code in _markets()}
    for module, names in _package().registry.COUNTRIES.items():
        codes |= dict.fromkeys(map(_folded, (module, *names)), names[1])
    return codes


def _markets() -> Iterable[tuple[str, str]]:
    # A market keeps the code that it was given. People know "NYSE", and few would recognise "XNYS".
    markets = _package().registry.FINANCIAL
    return [(module, code) for module, names in markets.items() for code in names if code.isupper()]


@cache
def _subdivisions(code: str) -> dict[str, str]:
    entity = _entity(code)
    names = entity.subdivisions_aliases | {part: part for part in entity.subdivisions}
    return {_folded(name): part for name, part in names.items()}


def _entity(code: str) -> Any:
    return getattr(_package(), code)


def _package() -> Any:
    try:
        return import_module("holidays")
    except ModuleNotFoundError as error:
        raise InvalidSchedule(
            "A calendar of holidays needs the holidays package, which is not installed. "
            "Run: pip install 'django-durable-sched[holidays]'",
            field="holidays",
        ) from error


def _folded(text: str) -> str:
    # Separators are kept, as one: "AR-E" is a province of Argentina, and "ARE" is the Emirates.
    return _SEPARATOR.sub(" ", text.casefold()).strip()


def _title(module: str) -> str:
    spelt = {"and": "and", "of": "of", "the": "the", "de": "de", "y": "y", "dr": "DR", "ny": "New York"}
    return " ".join(spelt.get(word) or word.capitalize() for word in module.split("_"))


def _guess(text: str, codes: dict[str, str]) -> str | None:
    matches = get_close_matches(_folded(text), codes, n=1, cutoff=0.8)
    return f"Did you mean {codes[matches[0]]!r}?" if matches else None
