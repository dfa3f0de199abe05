"""The steps and waits of an event, each in a row of its own, so that one costs the same however many came before."""

import json
from datetime import datetime
from typing import Literal, NamedTuple

from ..dialects.base import Database, to_time
from ..queue import cancellations
from ..queue.claim import INLINE_BYTES, Claim
from ..tables import EVENT, STEP

StepKind = Literal["step", "sleep", "wait", "gather"]
State = Literal["dirty", "waiting", "woken", "done", "failed"]
_OURS = f"{EVENT}.id = %(event)s AND lease_token = %(token)s"


class Step(NamedTuple):
    name: str
    kind: StepKind
    state: State
    #: None if there is none, or if it is large and has not been read.
    value: str | None = None
    key: str = ""
    until: datetime | None = None
    id: int = 0


def read(db: Database, event_id: int) -> dict[str, Step]:
    """An event's steps by name."""
    sql = f"""
        SELECT name, kind, state, CASE WHEN {db.byte_length("value")} <= {INLINE_BYTES} THEN value END, key,
            {db.time("until")}, id FROM {STEP} WHERE event_id = %(id)s
    """
    return {row[0]: Step._make((*row, to_time(until), id)) for *row, until, id in db.query(sql, id=event_id)}


def value_of(db: Database, step: Step) -> str:
    if step.value is not None:
        return step.value
    return str(db.query(f"SELECT value FROM {STEP} WHERE id = %(id)s", id=step.id)[0][0])


def may_go_on(db: Database, claim: Claim) -> bool | None:
    """False: the event is to be cancelled. None: its lease was lost."""
    sql = f"SELECT {cancellations.reason_for('%(event)s')} FROM {EVENT} WHERE {_OURS}"
    return next((reason is None for (reason,) in db.query(sql, event=claim.id, token=claim.token)), None)


def store(db: Database, claim: Claim, step: Step, *, hold: bool = True) -> int | None:
    """Add a step, or change the state and value of one, and return its id. None: the lease was lost.

    Without `hold`, the event's row is not locked, and the lease may be lost before the commit: `adopt` must follow.
    """
    sql = f"""
        WITH ours AS (SELECT id, tenant FROM {EVENT} WHERE {_OURS} {db.LOCKED if hold else ""})
        INSERT INTO {STEP} (event_id, tenant, name, kind, state, value, key, until, created_at)
        SELECT id, tenant, %(name)s, %(kind)s, %(state)s, %(value)s, %(key)s, %(until)s, {db.now_sql()}
        FROM ours WHERE true
        ON CONFLICT (event_id, name) DO UPDATE SET state = excluded.state, value = excluded.value RETURNING id
    """
    return next((id for (id,) in db.query(sql, **step._asdict(), event=claim.id, token=claim.token)), None)


def adopt(db: Database, claim: Claim, step_id: int) -> bool:
    """Record which children a gather has just published. False: the lease was lost."""
    sql = f"SELECT id FROM {EVENT} WHERE parent_id = %(event)s AND gather_id = %(step)s"
    ids = sorted(id for (id,) in db.query(sql, event=claim.id, step=step_id))
    sql = f"UPDATE {STEP} SET child_ids = %(ids)s, total = %(total)s WHERE id = %(step)s"
    db.execute(sql, ids=json.dumps(ids), total=len(ids), step=step_id)
    # Last, because its lease cannot be renewed while we hold the event's row.
    return bool(db.execute(f"UPDATE {EVENT} SET gathers = true WHERE {_OURS}", event=claim.id, token=claim.token))
