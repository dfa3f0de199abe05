"""Counting outcomes in the very statement that stores them, so that the counts are exact. `totals` adds them up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from ..dialects.base import Columns, ColumnType, Database, columns_of, to_time
from ..tables import EVENT, TALLY
from .claim import Claim

_MICROSECOND = timedelta(microseconds=1)
_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(("app", "tenant", "topic", "queue", "outcome"), "text"),
    **dict.fromkeys(("job_id", "count", "event_id"), "int"),
    **dict.fromkeys(("runs", "waits"), "text"),
}
_OF_MANY = """
    count(*), min(id), string_agg(run::text, ' '), string_agg(wait::text, ' ')
    FROM ended GROUP BY app, tenant, topic, queue, outcome
"""
# Each atomic handler stores its own outcome, and setting up the aggregates would cost more than the rest.
_OF_ONE = "1, id, run::text, wait::text FROM ended"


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


def ending(
    db: Database, update: str, params: dict[str, Any], claims: Sequence[Claim], given: Columns, *, each: bool
) -> list[tuple[Any, ...]]:
    """Run an UPDATE of claimed events that joins to the `given` columns.

    Return the id and state of `each`, or else one row with their number.
    """
    if not db.CHANGES_IN_WITH:
        with db.transaction():
            ended = db.query(f"{update} RETURNING id, state", **params)
            _add(db, _grouped(claims, given, dict(ended)))
        return ended if each else [(len(ended),)]
    return db.query(
        f"WITH {counting(db, update, len(claims))} SELECT {'id, state' if each else 'count(*)'} FROM ended", **params
    )


def counting(db: Database, update: str, events: int) -> str:
    """For a WITH clause that may change rows: the UPDATE of `ending` as `ended`, and the insert of its tally."""
    outcome = "CASE WHEN state = 'dead' OR (state = 'cancelled' AND outcome <> 'failed') THEN state ELSE outcome END"
    return f"""
        ended AS (
            {update} RETURNING {EVENT}.id, state, app, tenant, topic, queue, {outcome} AS outcome, run, wait
        ), counted AS (
            INSERT INTO {TALLY} (at, app, tenant, topic, queue, outcome, count, event_id, runs, waits)
            SELECT {db.now_sql()}, app, tenant, topic, queue, outcome, {_OF_ONE if events == 1 else _OF_MANY}
        )
    """


def note(db: Database, troubles: Iterable[Trouble]) -> None:
    """Call it in the transaction that stores what went wrong."""
    counts: Counter[tuple[Any, ...]] = Counter()
    examples = {}
    for *key, event_id in troubles:
        counts[tuple(key)] += 1
        examples[tuple(key)] = event_id
    _add(db, [(*key, count, examples[key], "", "") for key, count in counts.items()])


def _grouped(claims: Sequence[Claim], given: Columns, states: dict[int, str]) -> list[tuple[Any, ...]]:
    groups: dict[tuple[str, ...], list[tuple[int, int, int]]] = defaultdict(list)
    for claim, run, wait, outcome in zip(claims, given["run"][1], given["wait"][1], given["outcome"][1], strict=True):
        if state := states.get(claim.id):
            ended = state == "dead" or (state == "cancelled" and outcome != "failed")
            groups[claim.app, claim.tenant, claim.topic, claim.queue, state if ended else outcome].append(
                (claim.id, run, wait)
            )
    return [
        (*key, None, len(ids), min(ids), " ".join(map(str, runs)), " ".join(map(str, waits)))
        for key, group in groups.items()
        for ids, runs, waits in [zip(*group, strict=True)]
    ]


def _add(db: Database, rows: Sequence[tuple[Any, ...]]) -> None:
    if rows:
        given, names = db.rows("given", columns_of(_TYPES, rows)), ", ".join(_TYPES)
        db.execute(f"INSERT INTO {TALLY} (at, {names}) SELECT {db.now_sql()}, {names} FROM {given.sql}", **given.params)
