"""What a schedule would fire, without saving anything."""

from datetime import datetime
from typing import NamedTuple

from .. import uids, validate
from ..schedules import Schedule
from ..store import database, events
from ._plan import INSTANT, Rule
from ._spec import checked_options
from ._timing import LOOK_AHEAD


class Fire(NamedTuple):
    at: datetime
    period: str
    #: A job of this name has used the period already, so this occurrence will not fire.
    used: bool


def preview(
    schedule: Schedule,
    count: int = 5,
    *,
    after: datetime | None = None,
    starts_at: datetime | None = None,
    ends_at: datetime | None = None,
    name: str = "",
    tenant: str = "",
) -> list[Fire]:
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
    if not name:
        return fires
    by_uid = {uids.occurrence(tenant, name, fire.period): fire for fire in fires}
    used = events.existing_uids(database(), list(by_uid))
    return [fire._replace(used=uid in used) for uid, fire in by_uid.items()][: count + len(used)]
