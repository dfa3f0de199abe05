"""The time fields of a crontab line, as Vixie cron and cronie read them."""

import re
from contextlib import suppress

from ..exceptions import InvalidSchedule
from ..schedules import Cron
from ..schedules.cron_fields import NICKNAMES, FieldError
from .entry import LeaveOut
from .expressions import COLUMNS, Selection, cron, plain_values

_ALL_DAYS = Selection("*", frozenset(range(1, 32)))
_ALL_WEEKDAYS = Selection("*", frozenset(range(7)))


def schedules(times: str, zone: str) -> list[Cron]:
    """One schedule, or two that never fire on the same day."""
    minute, hour, day, month, weekday = _fields(times)

    def on(days: Selection, weekdays: Selection) -> Cron:
        return cron([minute, hour, days, month, weekdays], zone)

    # Cron looks at the first character only. So `*/2` needs both day fields to match, and `1-31/2` takes either.
    if day.text.startswith("*") or weekday.text.startswith("*"):
        return [on(day, weekday)]
    if day.values == _ALL_DAYS.values or weekday.values == _ALL_WEEKDAYS.values:
        return [on(_ALL_DAYS, _ALL_WEEKDAYS)]
    other_days = Selection("", {*_ALL_DAYS.values} - {*day.values})
    halves = []
    for days, weekdays in ((day, _ALL_WEEKDAYS), (other_days, weekday)):
        # One half may name only dates that do not exist, such as February's 30th. Both cannot.
        with suppress(InvalidSchedule):
            halves.append(on(days, weekdays))
    return halves or [on(day, weekday)]


def ends_on_sunday(times: str) -> bool:
    """Whether the weekdays hold a range such as `sat-sun`, on which crons disagree."""
    return bool(re.search(r"(?<!sun)-sun", times.split()[-1].lower()))


def _fields(times: str) -> list[Selection]:
    if times.lower() == "@reboot":
        raise LeaveOut("@reboot is not a schedule. Run it from the service manager, or in the deployment.")
    if times.startswith("@") and times.lower() not in NICKNAMES:
        raise LeaveOut(f"Cron has no nickname {times!r}. It has {', '.join(NICKNAMES)}.")
    if "~" in times:
        raise LeaveOut("With ~, cron picks a time at random. Write the time that it should have.")
    fields = []
    for text, column in zip(NICKNAMES.get(times.lower(), times).split(), COLUMNS, strict=True):
        try:
            fields.append(Selection(text, plain_values(text, column)))
        except FieldError as error:
            raise LeaveOut(f"In the {column.name} field, {error}") from None
    return fields
