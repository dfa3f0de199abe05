"""What a schedule would fire, without saving anything."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple, TypeVar

from django.utils.translation import gettext

from .._core import tenant_names, uids, validate
from .._core.tenant_names import CURRENT, Tenant
from .._present import human_time
from ..schedules import Cron, Every, Schedule, Workdays, read_zone
from ..schedules.cron_dialects import weekday_readings
from ..store import database
from ..store.queue import events
from . import _deadline
from ._find import get
from ._plan import INSTANT, Rule
from ._spec import checked_options
from ._timing import LOOK_AHEAD, run_dropped_by

_T = TypeVar("_T")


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
    tenant: Tenant = CURRENT,
    max_runs: int | None = None,
) -> Preview:
    """The first `count` fires of a job that is saved now, or else those strictly after `after`.

    With a `name`, the occurrences whose period is used are listed too, and do not count; and the runs that the job of
    that name has made count towards `max_runs`.
    """
    checked_options({"schedule": schedule, "starts_at": starts_at, "ends_at": ends_at, "max_runs": max_runs})
    name, tenant = validate.name(name, "name", blank=True), tenant_names.checked(tenant)
    count, rule = validate.integer(count, "count", least=0), Rule(schedule, ends_at)
    job, warnings = get(name, tenant=tenant) if name else None, list(_warnings(schedule, starts_at))
    if max_runs:
        count = min(count, max(max_runs - (job.runs if job else 0), 0))
    if after is None:
        now = database().now()
        first = partial(rule.first, now, starts_at)
        if job and (dropped := run_dropped_by(schedule, job, now)):
            text = gettext("The new time has already passed, so the run that is due %(time)s will not happen.")
            warnings.append(text % {"time": human_time.exact(dropped, read_zone(job.schedule.timezone))})
    else:
        after = validate.moment(after, "after")
        first = partial(rule.after, max(after, starts_at - INSTANT) if starts_at else after)
    fires = _walk(rule, first, count + (LOOK_AHEAD if name else 0)) if count else []
    if name:
        fires = list(_with_used(fires, count, tenant, name))
    return Preview(fires, warnings)


def _walk(rule: Rule, first: Callable[[], datetime | None], most: int) -> list[Fire]:
    def step(at: datetime) -> tuple[Fire, datetime | None]:
        return Fire(at, rule.schedule.period(at), used=False), rule.after(at)

    # A site's kind that never answers must not hang the page on which its job would be repaired.
    def call(function: Callable[[], _T]) -> _T:
        return function() if rule.schedule._ours else _deadline.within(function)

    fires: list[Fire] = []
    at = call(first)
    while at and len(fires) < most:
        fire, at = call(partial(step, at))
        fires.append(fire)
    return fires


def _with_used(fires: list[Fire], count: int, tenant: str, name: str) -> Iterator[Fire]:
    """The first `count` fires that will run, and the used ones among them."""
    their_uids = [uids.occurrence(tenant, name, fire.period) for fire in fires]
    used = events.existing_uids(database(), their_uids)
    for uid, fire in zip(their_uids, fires, strict=True):
        if not count:
            return
        yield fire._replace(used=uid in used)
        count -= uid not in used
        used.add(uid)  # a site's kind may name one period twice


def _warnings(schedule: Schedule, starts_at: datetime | None) -> Iterator[str]:
    if isinstance(schedule, Workdays):
        schedule = schedule.schedule
    if isinstance(schedule, Cron) and schedule._restricts_both_days:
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
    if type(schedule) is Every and schedule.start is None and _shows_the_epoch(schedule, starts_at):
        yield gettext("The interval counts from midnight UTC on 1 January 1970, not from when the job starts.")


def _shows_the_epoch(schedule: Every, starts_at: datetime | None) -> bool:
    """Whether it passes over the job's start. With none, whether it does not simply divide each day."""
    if starts_at:
        return schedule.next_after(starts_at - INSTANT) != starts_at
    return bool(timedelta(days=1) % schedule._interval)
