"""Counting for health, metrics and the dashboard, at a cost that does not grow with the number of events.

No index holds everything that a count filters on, so each count reads a bounded window of rows from one index and
filters those. A window that came back full gives a lower bound, and its `Count` says so.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from ..dialects.base import Database, columns_of, to_time
from ..queue.ready import IN_GIVEN_LANE, KEY
from ..tables import EVENT, JOB, LEADER, NOTIFICATION
from .survey import GROUP_KEY, IN_A_GROUP, Group

#: The most rows that one count reads.
WINDOW = 10_000
#: The most rows that the groups of all queues share.
GROUPS_WINDOW = 20_000
#: For rows that lie far apart, where each costs a page.
SCATTERED_WINDOW = 2000
_DUE_JOBS = 100
_IN_GROUP = f"{IN_A_GROUP} AND " + " AND ".join(f"{name} = given.{name}" for name in GROUP_KEY)


@dataclass(frozen=True)
class Count:
    """A number of rows. Unless it is `exact`, counting stopped early and there are at least this many."""

    value: int = 0
    exact: bool = True

    def __add__(self, other: "Count") -> "Count":
        return Count(self.value + other.value, self.exact and other.exact)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __str__(self) -> str:
        return f"{self.value:,}{'' if self.exact else '+'}"


class Counted(NamedTuple):
    """Whose rows are counted."""

    apps: Sequence[str]
    tenant: str | None

    @property
    def sql(self) -> str:
        """A condition on the row `e`."""
        return "e.app IN (%(app)s, '')" + ("" if self.tenant is None else " AND e.tenant = %(tenant)s")

    @property
    def params(self) -> dict[str, Any]:
        return {"app": self.apps[0], "tenant": self.tenant}


class Backlog(NamedTuple):
    """Pending events whose time has come."""

    topic: str
    queue: str
    app: str
    events: Count
    since: datetime | None


def leader_id(db: Database, app: str) -> str | None:
    """The node whose lease on an application has not run out."""
    rows = db.query(f"SELECT token FROM {LEADER} WHERE app = %(app)s AND expires_at > {db.now_sql()}", app=app)
    return (rows[0][0] or None) if rows else None


def due_since(db: Database, scope: Counted, now: datetime) -> datetime | None:
    """Since when the tick could have fired the job that has waited longest."""
    # A job can be created, edited or resumed with a time long past. The tick is only late from that change on.
    due = "coalesce(revisit_at, next_fire_at)"
    oldest = f"""
        SELECT {db.time("due_at")}, {db.time("created_at")}, (
            SELECT {db.time("max(created_at)")} FROM {EVENT} WHERE audited_job_id = due.id
        ) FROM (
            SELECT id, created_at, {due} AS due_at FROM {JOB} e
            WHERE status = 'active' AND deleted_at IS NULL AND app = {{}} AND {due} <= %(now)s
                {"" if scope.tenant is None else "AND tenant = %(tenant)s"}
            ORDER BY {due} LIMIT {_DUE_JOBS}
        ) due
    """
    sql = " UNION ALL ".join(oldest.format("%(app)s" if app else "''") for app in scope.apps)
    rows = db.query(sql, **scope.params, now=now)
    return min((max(to_time(moment) for moment in row if moment) for row in rows), default=None)


def ready(db: Database, scope: Counted, groups: Sequence[Group], now: datetime) -> list[Backlog]:
    """What a worker could claim now, for each of the groups that has any."""
    source, params, window = _in_groups(db, [group for group in groups if group.run_at <= now], "run_at <= %(now)s")
    sql = f"""
        SELECT e.topic, e.queue, e.app, count(*), {_tally(db, scope.sql)} FROM {source}
        GROUP BY e.topic, e.queue, e.app, e.alone, e.priority
    """
    return [
        Backlog(topic, queue, app, Count(count, seen < window), to_time(since))
        for topic, queue, app, seen, count, since in db.query(sql, **params, **scope.params, now=now)
    ]


class Share(NamedTuple):
    topic: str
    queue: str
    tenant: str
    events: Count
    since: datetime
    first_id: int


def ready_by_tenant(db: Database, scope: Counted, groups: Sequence[Group], now: datetime) -> list[Share]:
    """The same window as `ready`, split by tenant."""
    due = [group for group in groups if group.run_at <= now]
    if scope.tenant is None:
        source, params, window = _in_groups(db, due, "run_at <= %(now)s")
    else:  # its own lanes, so that a small tenant is not lost behind a large one
        window = max(min(GROUPS_WINDOW // max(len(due), 1), WINDOW), 2)
        lanes = [(*group.key, scope.tenant) for group in due] or [("", "", "", False, 0, "")]
        given = db.rows("given", columns_of(KEY, lanes))
        rest = f"{IN_GIVEN_LANE} AND run_at <= %(now)s ORDER BY run_at, id LIMIT {window}"
        source, params = db.join_each(given.sql, EVENT, rest), given.params
    group = "e.topic, e.queue, e.app, e.alone, e.priority"
    sql = f"""
        SELECT e.topic, e.queue, e.tenant, min(e.id), sum(count(*)) OVER (PARTITION BY {group}), {_tally(db, "true")}
        FROM {source} GROUP BY {group}, e.tenant
    """
    return [
        Share(topic, queue, tenant, Count(count, seen < window), to_time(since), first)
        for topic, queue, tenant, first, seen, count, since in db.query(sql, **params, now=now)
    ]


def in_line(db: Database, scope: Counted, now: datetime) -> list[Backlog]:
    """Ordered events that are not at the front of their line. With no worker to sort the lines, that is all of them."""
    sql = f"""
        SELECT topic, queue, app, count(*), {_tally(db, f"{scope.sql} AND turn <> 0 AND run_at <= %(now)s")} FROM (
            SELECT topic, queue, app, tenant, turn, run_at, created_at FROM {EVENT}
            WHERE ordering_key > '' AND finished_at IS NULL {"" if scope.tenant is None else "AND tenant = %(tenant)s"}
            ORDER BY tenant, ordering_key, id LIMIT {SCATTERED_WINDOW}
        ) e GROUP BY topic, queue, app
    """
    rows = db.query(sql, **scope.params, now=now)
    exact = sum(seen for _, _, _, seen, _, _ in rows) < SCATTERED_WINDOW
    return [Backlog(topic, queue, app, Count(n, exact), to_time(since)) for topic, queue, app, _, n, since in rows]


def running(db: Database, scope: Counted) -> dict[str, int]:
    """How many events of each queue are running. The workers' threads bound their number."""
    sql = f"SELECT queue, count(*) FROM {EVENT} e WHERE state = 'running' AND {scope.sql} GROUP BY queue"
    return dict(db.query(sql, **scope.params))


def dead_jobs(db: Database, scope: Counted) -> int:
    # SQLite only uses a partial index for a query that repeats its condition.
    sql = f"""
        SELECT count(*) FROM {JOB} e
        WHERE status IN ('paused', 'dead') AND status = 'dead' AND deleted_at IS NULL AND {scope.sql}
    """
    return int(db.query(sql, **scope.params)[0][0])


def dead_events(db: Database, scope: Counted) -> Count:
    sql = f"""
        SELECT count(*), count(*) FILTER (WHERE {scope.sql}) FROM (
            SELECT app, tenant FROM {EVENT} WHERE state = 'dead' AND finished_at IS NOT NULL
            ORDER BY finished_at DESC LIMIT {WINDOW}
        ) e
    """
    [(seen, count)] = db.query(sql, **scope.params)
    return Count(count, seen < WINDOW)


def parked(db: Database, scope: Counted, old_before: datetime) -> tuple[Count, Count, datetime | None]:
    """How many notifications are parked, how many of those are old, and when the oldest was sent."""
    counted = scope.sql
    sql = f"""
        SELECT count(*), count(*) FILTER (WHERE created_at < %(old)s), count(*) FILTER (WHERE {counted}),
            count(*) FILTER (WHERE {counted} AND created_at < %(old)s),
            {db.time(f"min(created_at) FILTER (WHERE {counted})")}
        FROM (
            SELECT app, tenant, created_at FROM {NOTIFICATION} WHERE state = 'parked'
            ORDER BY created_at LIMIT {WINDOW}
        ) e
    """
    [(seen, seen_old, count, old, oldest)] = db.query(sql, **scope.params, old=old_before)
    return Count(count, seen < WINDOW), Count(old, seen_old < WINDOW), to_time(oldest)


def _in_groups(db: Database, groups: Sequence[Group], when: str) -> tuple[str, dict[str, Any], int]:
    """A FROM clause with the first events `e` of each group that meet `when`, its parameters, and their limit."""
    window = max(min(GROUPS_WINDOW // max(len(groups), 1), WINDOW), 2)
    # No topic is empty, so with no groups this finds nothing, and the number of statements stays the same.
    given = db.rows("given", columns_of(GROUP_KEY, [group.key for group in groups] or [("", "", "", False, 0)]))
    return (
        db.join_each(given.sql, EVENT, f"{_IN_GROUP} AND {when} ORDER BY run_at, id LIMIT {window}"),
        given.params,
        window,
    )


def _tally(db: Database, counted: str) -> str:
    # A backfilled event's run_at lies long before anyone could have run it.
    since = "CASE WHEN e.created_at > e.run_at THEN e.created_at ELSE e.run_at END"
    return f"count(*) FILTER (WHERE {counted}), {db.time(f'min({since}) FILTER (WHERE {counted})')}"
