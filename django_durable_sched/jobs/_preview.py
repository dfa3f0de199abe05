"""What a schedule would fire, without saving anything."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils.translation import gettext

from .. import uids, validate
from ..schedules import Cron, Every, Schedule
from ..schedules.cron_dialects import weekday_readings
from ..store import database, events
from ._plan import INSTANT, Rule
from ._spec import checked_options
from ._timing import LOOK_AHEAD


class Fire(NamedTuple):
    at: datetime
    period: str
    #: A job of this name has used the period already, so this occurrence will not fire.
    used: bool


class Preview(list[Fire]):
    """The fires. `warnings` are sentences on where the schedule may not mean what its author thinks."""

    def __init__(self, fires: Iterable[Fire], warnings: Iterable[str]) -> None:
        super().__init__(fires)
        self.warnings = list(warnings)


def preview(
    schedule: Schedule,
    count: int = 5,
    *,
    after: datetime | None = None,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    name: str = "",
    tenant: str = "",
) -> Preview:
    """The first `count` fires of a job that is saved now, or else those strictly after `after`.

    With a `name`, the occurrences whose period is used are listed too, and do not count.
    """
    checked_options({"schedule": schedule, "starts_at": starts_at, "ends_at": ends_at})
    name, tenant = validate.name(name, "name", blank=True), validate.name(tenant, "tenant", blank=True)
    most, rule = validate.integer(count, "count", least=0) + (LOOK_AHEAD if name else 0), Rule(schedule, ends_at)
    if after is None:
        at = rule.first(database().now(), starts_at)
    else:
        after = validate.moment(after, "after")
        at = rule.after(max(after, starts_at - INSTANT) if starts_at else after)
    fires: list[Fire] = []
    while at and len(fires) < most:
        fires.append(Fire(at, schedule.period(at), used=False))
        at = rule.after(at)
    if name:
        fires = _with_used(fires, count, tenant, name)
    return Preview(fires, _warnings(schedule, starts_at))


def _with_used(fires: list[Fire], count: int, tenant: str, name: str) -> list[Fire]:
    by_uid = {uids.occurrence(tenant, name, fire.period): fire for fire in fires}
    used = events.existing_uids(database(), list(by_uid))
    return [fire._replace(used=uid in used) for uid, fire in by_uid.items()][: count + len(used)]


def _warnings(schedule: Schedule, starts_at: datetime | None) -> Iterator[str]:
    if isinstance(schedule, Cron) and schedule.restricts_both_days:
        yield gettext(
            "Both day fields are restricted, so it fires only on days that match both. "
            "A crontab would fire on days that match either."
        )
    if isinstance(schedule, Cron) and (readings := weekday_readings(schedule.expression)):
        text = gettext(
            "The day-of-week %(written)s is read as %(ours)s. Quartz and AWS count from Sunday as 1, and read it as "
            "%(quartz)s. Write the name that you mean: %(quartz)s or %(ours)s."
        )
        yield text % readings._asdict()
    if isinstance(schedule, Every) and schedule.start is None and _shows_the_epoch(schedule, starts_at):
        yield gettext("The interval counts from midnight UTC on 1 January 1970, not from when the job starts.")


def _shows_the_epoch(schedule: Every, starts_at: datetime | None) -> bool:
    """Whether it passes over the job's start. With none, whether it does not simply divide each day."""
    if starts_at:
        return schedule.next_after(starts_at - INSTANT) != starts_at
    interval = timedelta(days=schedule.days, hours=schedule.hours, minutes=schedule.minutes, seconds=schedule.seconds)
    return bool(timedelta(days=1) % interval)
