"""One of beat's periodic tasks, whether it came from a table or from `beat_schedule`."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

CRONTAB_FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")


class Crontab(NamedTuple):
    """The `CRONTAB_FIELDS`, as Celery takes them. Without a zone, it runs in the Celery app's."""

    fields: tuple[Any, ...]
    zone: str | None


class Relative(NamedTuple):
    """An interval with `relative=True`: beat rounds each run down to the minute, hour or day on the app's clock."""

    interval: timedelta


class Untranslatable(NamedTuple):
    reason: str


SOLAR = Untranslatable("Solar schedules are not built in. The how-to 'Add a kind of schedule' builds one.")

#: A `timedelta` is an interval, and a `datetime` a clocked time.
Timing = Crontab | timedelta | Relative | datetime | Untranslatable


@dataclass(frozen=True)
class BeatTask:
    """`args`, `kwargs` and the values of `options` are as kombu writes them in JSON, type markers included."""

    name: str
    task: str
    timing: Timing
    args: Any = field(default_factory=list)
    kwargs: Any = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    row_id: int | None = None
    enabled: bool = True
    one_off: bool = False
    has_run: bool = False
    start_time: datetime | None = None
    expires: datetime | None = None
    last_run_at: datetime | None = None
    date_changed: datetime | None = None
