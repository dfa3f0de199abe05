"""Running the events of an ordering key one at a time, in order.

Only the event at the front of its line (`turn` 0) can be claimed, and a unique index allows one for each key. Nobody
who publishes or finishes an event works out who is next, since they cannot see each other's open transactions. They
only mark their own row as unsorted (`turn` 1), in the statement that changes it. One sorter at a time then takes the
marks, and afterwards reads the lines that they belong to: so every committed change is seen by some later sort.
"""

from collections.abc import Collection

from django.db.models import Case, When

from .base import BATCH, EVENT, Database, columns_of

#: Part of every UPDATE that finishes an event or makes it pending: in SQL, and for the ORM.
MARK = "turn = CASE WHEN ordering_key = '' THEN 0 ELSE 1 END"
MARKED = Case(When(ordering_key="", then=0), default=1)

_Key = tuple[str, str]


def sort(db: Database) -> int:
    """Bring the first event of some changed lines to the front. Return the number of marks that were cleared."""
    with db.engine_transaction():
        if not db.lock("lines", wait=False):
            return 0
        marks = db.query(
            f"SELECT id, tenant, ordering_key FROM {EVENT} WHERE turn = 1 ORDER BY id LIMIT {BATCH} {db.SKIP_LOCKED}"
        )
        if not marks:
            return 0
        promoted, unsettled = _advance(db, {(tenant, key) for _, tenant, key in marks})
        cleared = [id for id, tenant, key in marks if (tenant, key) not in unsettled]
        _set_turn(db, set(cleared) - promoted, 2)
        if promoted:
            db.wake("events")
    return len(cleared)


def mark_leaderless(db: Database, after: _Key) -> _Key | None:
    """Mark the lines in the next page that have nobody at their front, as when a site deletes the first event.

    Return where the next page begins, or None at the end.
    """
    sql = f"""
        SELECT tenant, ordering_key FROM {EVENT}
        WHERE ordering_key > '' AND finished_at IS NULL AND (tenant, ordering_key) > (%(tenant)s, %(key)s)
        ORDER BY tenant, ordering_key, id LIMIT {BATCH}
    """
    if not (keys := db.query(sql, tenant=after[0], key=after[1])):
        return None
    firsts = [first for _, first, front in _lines(db, set(keys)) if first is not None and front is None]
    if _set_turn(db, firsts, 1, f"turn {db.IS} 2"):
        db.wake("events")
    return keys[-1] if len(keys) == BATCH else None


def _advance(db: Database, keys: Collection[_Key]) -> tuple[set[int], set[_Key]]:
    """Return the events that came to the front, and the lines that must be looked at again."""
    lines = [(key, first, front) for key, first, front in _lines(db, keys) if first not in (None, front)]
    pending = f"state {db.IS} 'pending'"
    # An earlier event was retried, or committed late. It takes the front, unless the one there has started: that one
    # leaves a mark when it ends.
    stepped_back = _set_turn(db, {front for _, _, front in lines if front is not None}, 2, pending)
    next_up = {first: key for key, first, front in lines if front is None or front in stepped_back}
    promoted = _set_turn(db, next_up, 0, pending)
    # Someone holds the first event, perhaps to cancel it. If they roll back they leave no mark, so ours must stay.
    return promoted, {key for first, key in next_up.items() if first not in promoted}


def _lines(db: Database, keys: Collection[_Key]) -> list[tuple[_Key, int, int | None]]:
    """For each key, the id of its first unfinished event and of the one at the front."""
    given = db.rows("line", columns_of({"tenant": "text", "name": "text"}, list(keys)))
    # BETWEEN keeps the key in the sort order. With `=`, the planner may walk the primary key through all history.
    sql = f"""
        SELECT tenant, name, (
            SELECT id FROM {EVENT} WHERE ordering_key > '' AND finished_at IS NULL
                AND tenant = line.tenant AND ordering_key BETWEEN line.name AND line.name
            ORDER BY ordering_key, id LIMIT 1
        ), (
            SELECT id FROM {EVENT} WHERE ordering_key > '' AND (state = 'running' OR (state = 'pending' AND turn = 0))
                AND tenant = line.tenant AND ordering_key = line.name
        )
        FROM {given.sql}
    """
    return [((tenant, name), first, front) for tenant, name, first, front in db.query(sql, **given.params)]


def _set_turn(db: Database, ids: Collection[int], turn: int, where: str = "true") -> set[int]:
    """Return the ids that were changed. A row that someone holds is passed over."""
    if not ids:
        return set()
    given = db.rows("given", {"id": ("int", list(ids))})
    sql = f"""
        UPDATE {EVENT} SET turn = {turn} WHERE id IN (
            SELECT (SELECT id FROM {EVENT} e WHERE e.id = given.id AND {where} {db.SKIP_LOCKED}) FROM {given.sql}
        ) RETURNING id
    """
    return {id for (id,) in db.query(sql, **given.params)}
