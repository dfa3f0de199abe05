"""Times and durations as people read and type them. A duration is written exactly by `spelt`, or by `roughly`."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo

from django.utils import formats, timezone
from django.utils.translation import gettext, ngettext

from .._core import validate
from ..exceptions import InvalidInput
from ..schedules._english import spelt as spelt

_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,12}(?:\.\d+)?)\s*(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"
_UNITS: list[tuple[float, Callable[[int], str]]] = [
    (365 * 86400, lambda count: ngettext("%(count)d year", "%(count)d years", count)),
    (86400, lambda count: ngettext("%(count)d day", "%(count)d days", count)),
    (3600, lambda count: ngettext("%(count)d hour", "%(count)d hours", count)),
    (60, lambda count: ngettext("%(count)d minute", "%(count)d minutes", count)),
    (1, lambda count: ngettext("%(count)d second", "%(count)d seconds", count)),
    (0.001, lambda count: gettext("%(count)d ms")),
]


def parse_duration(text: str, field: str) -> timedelta:
    """Seconds, or amounts with units, such as `1h30m`."""
    typed = text.strip().lower()
    typed += "s" if re.fullmatch(r"[\d.]+", typed) else ""
    if not re.fullmatch(f"(?:{_PART})+", typed):
        problem = f"{field} {validate.show(text)} is not a duration. Write it like 90s, 5m, 1h30m or 2d."
        raise InvalidInput(problem, field)
    return validate.duration(sum(float(amount) * _SECONDS[unit[0]] for amount, unit in re.findall(_PART, typed)), field)


def roughly(duration: timedelta) -> str:
    """Rounded to one unit. The next unit takes over beyond one and a half of it: "90 minutes", then "2 hours"."""
    seconds = abs(duration.total_seconds())
    smallest = _UNITS[-1] if seconds else _UNITS[-2]  # "0 seconds", not "0 ms"
    size, words = next((unit for unit in _UNITS if seconds > 1.5 * unit[0] or seconds == unit[0]), smallest)
    count = round(seconds / size)
    return words(count) % {"count": count}


def relative(moment: datetime, now: datetime) -> str:
    if abs(moment - now) < timedelta(seconds=1):
        return gettext("just now")
    words = gettext("in %(duration)s") if moment > now else gettext("%(duration)s ago")
    return words % {"duration": roughly(timedelta(seconds=round((moment - now).total_seconds())))}


def local(moment: datetime, zone: tzinfo | None = None) -> datetime:
    try:
        return moment.astimezone(zone or timezone.get_current_timezone())
    except OverflowError:
        return moment


def exact(moment: datetime, zone: tzinfo | None = None) -> str:
    """On the clock of `zone`, or of the reader."""
    shown = local(moment, zone)
    # Translators: a format of Django's `date` filter, such as "Mon 5 Oct 2026".
    day = formats.date_format(shown, gettext("D j M Y"))
    return f"{day}, {shown:%H:%M:%S} {shown.tzname()}" if shown.second else f"{day}, {shown:%H:%M} {shown.tzname()}"


def jsonable(value: object) -> object:
    """The `default` for `json.dumps`: a duration in seconds, a time in ISO 8601, and anything else as text."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.isoformat() if isinstance(value, datetime) else str(value)
