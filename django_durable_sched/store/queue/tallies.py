"""Counting outcomes in the very statement that stores them, so that the counts are exact. `totals` adds them up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from ..dialects.base import Columns, ColumnType, Database, Fragment, columns_of, to_time
from ..tables import EVENT, TALLY
from .claim import Claim

_MICROSECOND = timedelta(microseconds=1)
_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(("app", "tenant", "topic", "queue", "outcome"), "text"),
    **dict.fromkeys(("job_id", "count", "event_id"), "int"),
}
# What is counted of an event whose outcome has just been stored, joined to the `columns` that were given with it.
_ENDED = f"""
    {EVENT}.id, state, app, tenant, topic, queue, run, wait,
    CASE WHEN state = 'dead' OR (state = 'cancelled' AND outcome <> 'failed') THEN state ELSE outcome END AS outcome
"""


class Trouble(NamedTuple):
    """What befell a job or an event with no handler being called."""

    app: str
    tenant: str
    topic: str
    queue: str
    #: "missed", "skipping", "overdue", "unreadable" or "unreachable".
    outcome: str
    job_id: int | None
    event_id: int | None = None


def columns(claims: Sequence[Claim], seconds: Sequence[float], outcomes: Sequence[str]) -> Columns:
    """What `ending` needs among the rows that its statement joins to. An outcome holds unless the event has ended."""
    # A backfilled event's run_at lies long before anyone could have run it.
    spans = [(claim.started_at, max(claim.run_at, claim.created_at)) for claim in claims]
    waits = {span: max((to_time(span[0]) - to_time(span[1])) // _MICROSECOND, 0) for span in set(spans)}
    return {
        "run": ("int", [int(each * 1e6) for each in seconds]),
        "wait": ("int", list(map(waits.__getitem__, spans))),
        "outcome": ("text", outcomes),
    }


def ending(db: Database, update: Fragment, given: Fragment) -> dict[int, str]:
    """Run an UPDATE of claimed events that joins to the `given` rows `held`, and return the new state of each."""
    if db.CHANGES_IN_WITH:
        return dict(db.query(f"WITH {counting(db, update.sql)} SELECT id, state FROM ended", **update.params))
    with db.transaction():
        states = dict(db.query(f"{update.sql} RETURNING id, state", **update.params))
        changed = db.among([0, *states])
        ended = f"SELECT {_ENDED} FROM {given.sql} CROSS JOIN {EVENT} WHERE {EVENT}.id = held.id"
        sql = f"WITH ended AS ({ended} AND +held.id {changed.sql}) {_insert(db)}"
        db.execute(sql, **given.params, **changed.params)
    return states


def counting(db: Database, update: str) -> str:
    """For a WITH clause that may change rows: the UPDATE of `ending` as `ended`, and the insert of its tallies."""
    return f"ended AS ({update} RETURNING {_ENDED}), counted AS ({_insert(db)})"


def note(db: Database, troubles: Iterable[Trouble]) -> None:
    """Call it in the transaction that stores what went wrong."""
    counts: Counter[tuple[Any, ...]] = Counter()
    examples = {}
    for *key, event_id in troubles:
        counts[tuple(key)] += 1
        examples[tuple(key)] = event_id
    if counts:
        given = db.rows("given", columns_of(_TYPES, [(*key, count, examples[key]) for key, count in counts.items()]))
        names = ", ".join(_TYPES)
        db.execute(f"INSERT INTO {TALLY} (at, {names}) SELECT {db.now_sql()}, {names} FROM {given.sql}", **given.params)


def _insert(db: Database) -> str:
    return f"""
        INSERT INTO {TALLY} (at, app, tenant, topic, queue, outcome, count, event_id, runs, waits)
        SELECT {db.now_sql()}, app, tenant, topic, queue, outcome, count(*), min(id), {db.joined_text("run")},
            {db.joined_text("wait")}
        FROM ended GROUP BY app, tenant, topic, queue, outcome
    """
