"""Whose work is waiting."""

from datetime import timedelta
from typing import NamedTuple

from .._core import conf, tenant_names
from .._core.tenant_names import Tenant
from ..store import database
from ..store.monitoring import stats
from ..store.monitoring.stats import Count, Counted
from ..store.monitoring.survey import survey


class Backlog(NamedTuple):
    """One tenant's events of one topic and queue whose time has come, and that are not behind an ordering key."""

    topic: str
    queue: str
    tenant: str
    depth: Count
    oldest_age: timedelta
    #: One of the first, to ask `outbox.why_waiting` about.
    event_id: int


def backlogs(tenant: Tenant | None = None) -> list[Backlog]:
    """The deepest first. Where a topic has more than are counted, those that are counted are its oldest."""
    db, scope = database(), Counted(conf.get().apps, tenant_names.optional(tenant))
    now, groups = survey(db)
    found: dict[tuple[str, str, str], Backlog] = {}
    for share in stats.ready_by_tenant(db, scope, [group for group in groups if group.app in scope.apps], now):
        key, age = (share.topic, share.queue, share.tenant), max(now - share.since, timedelta(0))
        other = found.get(key) or Backlog(*key, Count(), age, share.first_id)
        found[key] = Backlog(
            *key, other.depth + share.events, max(age, other.oldest_age), min(share.first_id, other.event_id)
        )
    return sorted(found.values(), key=lambda each: (-each.depth.value, each[:3]))
