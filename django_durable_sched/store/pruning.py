"""Deleting old history in small batches, without ever freeing an occurrence for a second use."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from ..models import PruneMark
from .base import EVENT, JOB, LONG_AGO, Database, to_time

PRUNE_BATCH = 2000
_NO_EVENTS = f"(SELECT 1 FROM {EVENT} WHERE job_id = {JOB}.id ORDER BY finished_at LIMIT 1) IS NULL"


def pruned_until(db: Database) -> datetime | None:
    """Up to when an occurrence may have had a row, or a name another job, of which no trace is left."""
    return db.objects(PruneMark).values_list("until", flat=True).first()


def prune_events(db: Database, state: str, before: datetime, now: datetime) -> Iterator[int]:
    """Delete events that ended in a state before a time, yielding the size of each batch.

    A fire stays while its period lasts in some zone.
    """
    occurrence = "CASE WHEN period <> '' THEN scheduled_for END"
    # Not a subquery of the DELETE: PostgreSQL may run that again for each row, and then the LIMIT bounds nothing.
    sql = f"""
        SELECT id, {db.time("finished_at")}, {db.time(occurrence)} FROM {EVENT}
        WHERE state = %(state)s AND finished_at >= %(since)s AND finished_at < %(before)s AND turn <> 1
            AND (keep_until IS NULL OR keep_until <= %(now)s)
        ORDER BY finished_at LIMIT {PRUNE_BATCH} {db.SKIP_LOCKED}
    """
    since = LONG_AGO
    while True:
        with db.engine_transaction():
            if rows := db.query(sql, state=state, since=since, before=before, now=now):
                given = db.rows("given", {"id": ("int", [id for id, _, _ in rows])})
                db.execute(f"DELETE FROM {EVENT} WHERE id IN (SELECT id FROM {given.sql})", **given.params)
                _raise_mark(db, [at for _, _, at in rows])
        yield len(rows)
        if len(rows) < PRUNE_BATCH:
            return
        # The next batch starts here, so it does not step again over the rows that must stay.
        since = to_time(max(finished_at for _, finished_at, _ in rows))


def prune_jobs(db: Database, before: datetime) -> Iterator[int]:
    """Delete jobs that were completed or deleted before a time and have no events left. Declared ones stay."""
    for column in ("completed_at", "deleted_at"):
        sql = f"""
            SELECT id FROM {JOB} WHERE {column} < %(before)s AND {_NO_EVENTS}
                AND NOT EXISTS (SELECT 1 FROM durable_sched_declaration WHERE job_id = {JOB}.id)
            ORDER BY {column} LIMIT {PRUNE_BATCH} {db.SKIP_LOCKED}
        """
        found = PRUNE_BATCH
        while found == PRUNE_BATCH:
            with db.engine_transaction():
                ids = [id for (id,) in db.query(sql, before=before)]
                deleted = _delete_jobs(db, ids) if ids else 0
            found = len(ids)
            yield deleted


def _delete_jobs(db: Database, ids: Sequence[int]) -> int:
    # Looks for events again: a trigger may have committed between the first look and the lock.
    given = db.rows("given", {"id": ("int", ids)})
    sql = f"""
        DELETE FROM {JOB} WHERE id IN (SELECT id FROM {given.sql}) AND {_NO_EVENTS} RETURNING {db.time("deleted_at")}
    """
    rows = db.query(sql, **given.params)
    _raise_mark(db, [deleted_at for (deleted_at,) in rows])
    return len(rows)


def _raise_mark(db: Database, times: Sequence[Any]) -> None:
    if (until := to_time(max(filter(None, times), default=None))) is None:
        return
    marks = db.objects(PruneMark)
    marks.get_or_create(id=1, defaults={"until": until})
    marks.filter(until__lt=until).update(until=until)


def oldest_finished(db: Database, states: Sequence[str]) -> dict[str, datetime]:
    """When the oldest event in each of the states ended. One statement shows that there is nothing to prune."""
    given = db.rows("given", {"state": ("text", states)})
    first = f"SELECT finished_at FROM {EVENT} WHERE state = given.state AND finished_at IS NOT NULL"
    sql = f"SELECT state, {db.time(f'({first} ORDER BY finished_at LIMIT 1)')} FROM {given.sql}"
    return {state: to_time(at) for state, at in db.query(sql, **given.params) if at is not None}
