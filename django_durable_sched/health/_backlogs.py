"""How many events are waiting, for each topic, queue and tenant."""

from datetime import timedelta
from typing import NamedTuple

from .._core import conf, tenant_names
from .._core.tenant_names import Tenant
from ..store import database
from ..store.monitoring import stats
from ..store.monitoring.stats import Count, Counted


class Backlog(NamedTuple):
    """One tenant's due events of one topic and queue. Of an ordering group, only the first is counted."""

    topic: str
    queue: str
    tenant: str
    depth: Count
    oldest_age: timedelta
    #: One of the oldest, to ask `outbox.why_waiting` about.
    event_id: int


def backlogs(tenant: Tenant | None = None) -> list[Backlog]:
    """The deepest first. Counting is capped for each topic, and starts with its oldest events."""
    db, scope = database(), Counted(conf.get().apps, tenant_names.optional(tenant))
    now = db.now()
    found: dict[tuple[str, str, str], Backlog] = {}
    for lane in stats.due_lanes(db, scope, now):
        key, age = (lane.key.topic, lane.key.queue, lane.key.tenant), max(now - lane.since, timedelta(0))
        other = found.get(key) or Backlog(*key, Count(), age, lane.first_id)
        found[key] = Backlog(
            *key, other.depth + lane.events, max(age, other.oldest_age), min(lane.first_id, other.event_id)
        )
    return sorted(found.values(), key=lambda each: (-each.depth.value, each[:3]))
