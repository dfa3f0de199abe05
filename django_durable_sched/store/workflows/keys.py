"""The keys that workflows wait for."""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import Exists, Min, OuterRef, Q

from ...models import OutboxEvent, Resolution, StepRow
from ..batching import BATCH
from ..dialects.base import Database, to_time
from ..tables import DIRTY, RESOLUTION


def resolve(db: Database, tenant: str, key: str, value: str) -> bool:
    """False: the key was resolved already."""
    sql = f"""
        INSERT INTO {RESOLUTION} (tenant, key, value, resolved_at, {DIRTY})
        VALUES (%(tenant)s, %(key)s, %(value)s, {db.now_sql()}, 1) ON CONFLICT (tenant, key) DO NOTHING
    """
    return bool(db.execute(sql, tenant=tenant, key=key, value=value))


def look_up(db: Database, tenant: str, key: str) -> tuple[datetime, datetime | None, str | None]:
    """The time, and if the key is resolved, when it was and with what."""
    sql = f"""
        SELECT {db.time(db.now_sql())}, {db.time("resolved_at")}, value
        FROM (SELECT 1) AS always LEFT JOIN {RESOLUTION} ON tenant = %(tenant)s AND key = %(key)s
    """
    [(now, resolved_at, value)] = db.query(sql, tenant=tenant, key=key)
    return to_time(now), to_time(resolved_at), value


def prune(db: Database, before: datetime) -> Iterator[int]:
    """Forget the keys that were resolved before a time, unless an older event of their tenant may yet wait for them.

    Any unfinished event may turn out to be a workflow, and a dead one that has steps may be retried. Finding the
    oldest reads all of those, so this is not for every minute.
    """
    old = db.objects(Resolution).filter(resolved_at__lt=before, dirty=None)
    if not old.exists():
        return
    events = db.objects(OutboxEvent).filter(created_at__lt=before)
    needed_from: dict[str, datetime] = {}
    for may_wait in (  # one for each partial index
        Q(state="pending", turn=0),
        Q(ordering_key__gt="", finished_at=None),
        Q(state="running"),
        Q(Exists(StepRow.objects.filter(event=OuterRef("id"))), state="dead", finished_at__isnull=False),
    ):
        for tenant, since in events.filter(may_wait).values_list("tenant").annotate(Min("created_at")):
            needed_from[tenant] = min(since, needed_from.get(tenant, since))
    after = 0
    while page := list(old.filter(id__gt=after).order_by("id").values_list("id", "tenant", "resolved_at")[:BATCH]):
        after, ids = page[-1][0], [id for id, tenant, at in page if at < needed_from.get(tenant, before)]
        if ids:
            given = db.among(ids)
            db.execute(f"DELETE FROM {RESOLUTION} WHERE id {given.sql}", **given.params)
        yield len(ids)
