"""Requests to stop running events.

The worker that holds the event hears of a request at its next poll. A request can also
commit just after its event has stopped running, so whichever worker finds one of those settles it.
"""

from collections.abc import Collection, Sequence

from ..batching import BATCH
from ..dialects.base import Database
from ..tables import CANCELLATION, EVENT
from .dirty import flags

ANY = f"EXISTS (SELECT 1 FROM {CANCELLATION})"


def reason_for(event_id: str) -> str:
    """An expression: the reason of the request for an event, or null."""
    return f"(SELECT asked.reason FROM {CANCELLATION} asked WHERE asked.event_id = {event_id})"


def request(db: Database, ids: Collection[int], reason: str) -> int:
    """Ask those of the events that are unfinished to stop, locking none of them, and return how many they are."""
    given = db.rows("given", {"wanted": ("int", list(ids))})
    unfinished = f"{given.sql} WHERE (SELECT state FROM {EVENT} WHERE id = wanted) IN ('pending', 'running')"
    sql = f"""
        INSERT INTO {CANCELLATION} (event_id, reason) SELECT wanted, %(reason)s FROM {unfinished}
        ON CONFLICT (event_id) DO UPDATE SET reason = {CANCELLATION}.reason
    """
    return db.execute(sql, **given.params, reason=reason)


def any_requested(db: Database, ids: Sequence[int]) -> bool:
    given = db.among(ids)
    return bool(db.query(f"SELECT 1 FROM {CANCELLATION} WHERE event_id {given.sql} LIMIT 1", **given.params))


def review(db: Database) -> tuple[set[int], int]:
    """Settle the requests whose events are not running. Return the ids of those that are, and how many it settled."""
    states = db.query(
        f"SELECT event_id, (SELECT state = 'running' FROM {EVENT} WHERE id = event_id) FROM {CANCELLATION}"
    )
    others = [id for id, runs in states if not runs]
    return {id for id, runs in states if runs}, _settle(db, others[:BATCH]) if others else 0


def _settle(db: Database, ids: list[int]) -> int:
    given = db.rows("given", {"wanted": ("int", ids)})
    pending = f"SELECT id FROM {EVENT} WHERE id = wanted AND state = 'pending' {db.SKIP_LOCKED}"
    over = f"""
        SELECT event_id FROM {CANCELLATION} WHERE event_id = wanted
            AND NOT EXISTS (SELECT 1 FROM {EVENT} WHERE id = wanted AND state IN ('pending', 'running'))
    """
    reason = reason_for(f"{EVENT}.id")
    cancel = f"""
        UPDATE {EVENT} SET state = 'cancelled', finished_at = {db.now_sql()}, reason = {reason}, {flags()}
        WHERE id {db.ids_in(f"SELECT ({pending}) FROM {given.sql} WHERE {reason_for('wanted')} IS NOT NULL")}
    """
    settled = f"SELECT ({over} {db.SKIP_IN_USE}) FROM {given.sql}"
    with db.engine_transaction():
        if db.execute(cancel, **given.params):
            db.wake("events")  # the next event with its ordering key may now run
        return db.execute(f"DELETE FROM {CANCELLATION} WHERE event_id {db.ids_in(settled)}", **given.params)
