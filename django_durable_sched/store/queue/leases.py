"""Claiming events, and everything that only the holder of a claim may do.

Each claim has a random token. Every later write names it, so a worker whose lease was rescued changes nothing.
"""

import json
import secrets
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any, NamedTuple

from django.db.models import Count

from ...models import OutboxEvent
from ..dialects.base import Columns, ColumnType, Database, Fragment, columns_of, to_time
from ..tables import EVENT
from . import cancellations, tallies
from .claim import Claim, claim_columns
from .dirty import flags
from .ready import FROM, FROM_POSITION, START, LaneKey, Position

KEPT_ERRORS = 100
_LET_GO = "lease_token = NULL, lease_until = NULL"
_ASKED = cancellations.reason_for(f"{EVENT}.id")
_FAILED: Mapping[str, ColumnType] = {
    "id": "int",
    "token": "int",
    "error": "json",
    "reason": "text",
    "retry_at": "time",
    "alone": "bool",
    "progress": "json",
    "cancelled": "bool",
    "output": "text",
    "free": "bool",
    "batch_limit": "int",
    "called": "bool",
    "waits_for": "text",
}


class Kept(NamedTuple):
    """What an attempt leaves to be stored with its outcome."""

    #: As the codec wrote it. "" stands for a result of None, which is not stored.
    result: str | None = None
    progress: tuple[float, float | None, str] | None = None
    output: str | None = None


class Failure(NamedTuple):
    claim: Claim
    #: As `tracebacks.describe` gives it. None: it is only put off, and gets its attempt back.
    error: Mapping[str, str] | None
    #: Or the time at which it is. None: the event is dead.
    retry_in: timedelta | datetime | None
    #: Its next attempt is to run in a process of its own.
    alone: bool
    #: Why, if there is no error.
    reason: str = ""
    kept: Kept | None = None
    #: It ends as cancelled, even if no request for that is stored.
    cancelled: bool = False
    #: It gets its attempt back, though there is an error: its broker cannot be reached.
    free: bool = False
    #: The most events that its next batch may hold, if that is to change.
    batch_limit: int | None = None
    #: False: its handler was not called, so it can still expire.
    called: bool = True
    waits_for: OutboxEvent.WaitsFor | None = None


class Quota(NamedTuple):
    lane: LaneKey
    events: int
    max_attempts: int
    start: Position = START


def claim(
    db: Database, quotas: Sequence[Quota], now: datetime, *, worker: str, lease: timedelta, token: int
) -> list[Claim]:
    """Lease the oldest events of each lane that were due by `now`, passing over those that someone holds."""
    rows = [(n, quota.events, *quota.lane, *quota.start) for n, quota in enumerate(quotas)]
    given = db.rows("given", columns_of({"n": "int", "quota": "int", **FROM}, rows))
    attempts = list({(quota.lane.topic, quota.max_attempts) for quota in quotas})
    topics = db.rows("handler", columns_of({"handles": "text", "attempts": "int"}, attempts))
    due = f"{FROM_POSITION} AND run_at <= %(now)s AND {unexpired(db)}"
    max_attempts = f"(SELECT handler.attempts FROM {topics.sql} WHERE handles = {EVENT}.topic)"
    sql = f"""
        UPDATE {EVENT} SET state = 'running', {taking(db, lease)},
            max_attempts = {quotas[0].max_attempts if len({most for _, most in attempts}) == 1 else max_attempts}
        WHERE id {db.ids_in(db.first_of_each(given.sql, due, max(quota.events for quota in quotas)))}
        RETURNING {claim_columns(db)}
    """
    claimed = db.query(sql, **given.params, **topics.params, now=now, token=token, worker=worker)
    return sorted(map(Claim._make, claimed), key=attrgetter("run_at", "id"))


def unexpired(db: Database) -> str:
    return f"CASE WHEN expires_at <= {db.now_sql()} AND begun IS NULL THEN 0 ELSE 1 END <> 0"


def taking(db: Database, lease: timedelta) -> str:
    """The changes that begin an attempt, given the parameters `token` and `worker`."""
    return f"""
        attempts = attempts + 1, started_at = {db.now_sql()}, lease_token = %(token)s,
        lease_until = {db.now_sql(lease)}, worker = %(worker)s
    """


def running(db: Database, apps: Sequence[str]) -> list[tuple[str, str, int]]:
    """How many events are running, for each topic and tenant."""
    rows = db.objects(OutboxEvent).filter(state="running", app__in=apps)
    return list(rows.values_list("topic", "tenant").annotate(Count("id")))


def new_token() -> int:
    return secrets.randbits(62)


def renew(db: Database, claims: Sequence[Claim], lease: timedelta) -> set[int]:
    """Return the ids that were renewed. Waiting for a row that someone holds would put the other leases at risk."""
    held = _held(db, claims)
    sql = f"""
        UPDATE {EVENT} SET lease_until = {db.now_sql(lease)} WHERE id IN (
            SELECT (SELECT id FROM {EVENT} e WHERE e.id = held.id AND lease_token = held.token {db.SKIP_LOCKED})
            FROM {held.sql}
        ) RETURNING id
    """
    return {id for (id,) in db.query(sql, **held.params)}


def acknowledge(
    db: Database,
    claims: Sequence[Claim],
    kept: Sequence[Kept | None] = (),
    seconds: Sequence[float] = (),
    *,
    wait: bool = True,
) -> int:
    """Mark events done, each with what it has `kept` and the time that it took. Return how many were still ours."""
    update, given = acknowledgement(db, claims, kept, seconds, wait=wait)
    return int(tallies.ending(db, update.sql, update.params, claims, given, each=False)[0][0])


def acknowledgement(
    db: Database,
    claims: Sequence[Claim],
    kept: Sequence[Kept | None],
    seconds: Sequence[float],
    *,
    wait: bool,
    group_goes_on: str = "turn = 2",
) -> tuple[Fragment, Columns]:
    """The UPDATE of `acknowledge`, and the columns that it joins to. A batch member leaves the flag to its first."""
    given = dict(tallies.columns(claims, seconds or [0] * len(claims), ["done"] * len(claims)))
    changes = (
        f"state = 'done', finished_at = {db.now_sql()}, reason = '', {flags(group_goes_on=group_goes_on)}, {_LET_GO}"
    )
    told = Fragment("true", {})
    if any(kept):
        given["result"] = "text", [(each and each.result) or None for each in kept]
        given["progress"] = "json", list(map(_progress, kept))
        given["printed"] = "text", [each and each.output for each in kept]
        changes += f""",
            progress = coalesce(held.progress, {EVENT}.progress), output = coalesce(printed, output),
            result = held.result
        """
        told = db.announce_ends([claim.id for claim in claims])
    held = _held(db, claims, **given)
    # The token alone proves that the event is running. Naming its state would let the planner pick the wrong index.
    update = f"""
        UPDATE {EVENT} SET {changes} FROM {held.sql}
        WHERE {EVENT}.id = held.id AND lease_token = held.token AND {_patience(db, wait)} AND {told.sql}
    """
    return Fragment(update, held.params | told.params), given


def store_progress(db: Database, claims: Sequence[Claim], kept: Sequence[Kept]) -> set[int]:
    """Return the ids that were written. A row that someone holds is passed over."""
    held = _held(db, claims, progress=("json", list(map(_progress, kept))))
    ours = f"SELECT id FROM {EVENT} e WHERE e.id = held.id AND lease_token = held.token {db.SKIP_LOCKED}"
    sql = f"""
        UPDATE {EVENT} SET progress = free.progress
        FROM (SELECT ({ours}) AS locked, progress FROM {held.sql} LIMIT {len(claims)}) free
        WHERE id = free.locked RETURNING id
    """
    return {id for (id,) in db.query(sql, **held.params)}


def hand_back(db: Database, claims: Sequence[Claim], *, wait: bool = True) -> int:
    """Return events that were never started, each with its attempt."""
    returned = _let_go(db, claims, f"{_given_back(db, 'reason')}, started_at = NULL", wait)
    db.wake("events")
    return returned


def hand_back_token(db: Database, worker: str, token: int) -> None:
    """Return whatever a claim took whose answer never arrived."""
    ours = "state = 'running' AND worker = %(worker)s AND lease_token = %(token)s"
    sql = f"SELECT {claim_columns(db)} FROM {EVENT} WHERE {ours} {db.SKIP_LOCKED}"
    with db.engine_transaction():
        if claims := list(map(Claim._make, db.query(sql, worker=worker, token=token))):
            hand_back(db, claims)


def refund(db: Database, claims: Sequence[Claim], reason: str, *, suspect: bool) -> None:
    """Give back the attempt of events whose process ended. The next attempt of a `suspect` runs alone."""
    # Nobody knows whether its handler was called. If it was, its work is half done, and must not expire.
    changes = f"{_given_back(db, '%(reason)s')}, begun = true, alone = {suspect or 'alone'}"
    _let_go(db, claims, changes, True, reason=reason)


def fail(
    db: Database, failures: Sequence[Failure], seconds: Sequence[float] = (), *, wait: bool = True
) -> dict[int, str]:
    """Record failed attempts, whose events are retried, dead or cancelled. Return the state of each that was ours."""
    now = db.now()
    rows = [
        (
            claim.id,
            claim.token,
            error and json.dumps({"attempt": claim.attempt, "at": now.isoformat(), **error}),
            error["error"] if error else reason,
            now + retry_in if isinstance(retry_in, timedelta) else retry_in,
            alone,
            _progress(kept),
            cancelled,
            kept and kept.output,
            free or not error,
            batch_limit,
            called,
            waits_for and waits_for.value,
        )
        for claim, error, retry_in, alone, reason, kept, cancelled, free, batch_limit, called, waits_for in failures
    ]
    claims = [each.claim for each in failures]
    # Nobody timed an attempt whose worker died.
    seconds = seconds or [max((now - to_time(claim.started_at)).total_seconds(), 0) for claim in claims]
    counted = tallies.columns(claims, seconds, ["failed" if each.error else "deferred" for each in failures])
    given, told = db.rows("given", {**columns_of(_FAILED, rows), **counted}), db.announce_ends([row[0] for row in rows])
    errors = db.appended("errors", "failed.error", KEPT_ERRORS)
    ends = "failed.retry_at IS NULL OR failed.asked IS NOT NULL"
    sql = f"""
        UPDATE {EVENT} SET reason = coalesce(failed.asked, failed.reason), alone = failed.alone,
            begun = CASE WHEN failed.called THEN true ELSE begun END,
            errors = CASE WHEN failed.error IS NULL THEN errors ELSE {errors} END,
            attempts = CASE WHEN failed.free AND NOT ({ends}) THEN attempts - 1 ELSE attempts END,
            batch_limit = coalesce(failed.batch_limit, {EVENT}.batch_limit),
            state = CASE WHEN failed.cancelled OR failed.asked IS NOT NULL THEN 'cancelled'
                WHEN failed.retry_at IS NULL THEN 'dead' ELSE 'pending' END,
            finished_at = CASE WHEN {ends} THEN %(now)s END, progress = coalesce(failed.progress, {EVENT}.progress),
            output = coalesce(failed.output, {EVENT}.output),
            run_at = CASE WHEN {ends} THEN run_at ELSE failed.retry_at END, {_LET_GO},
            {flags(waits_for=f"CASE WHEN NOT ({ends}) THEN failed.waits_for END")}
        FROM (SELECT given.*, {cancellations.reason_for("given.id")} AS asked FROM {given.sql}) failed
        WHERE {EVENT}.id = failed.id AND lease_token = failed.token AND {_patience(db, wait)} AND {told.sql}
    """
    states = dict(tallies.ending(db, sql, {**given.params, **told.params, "now": now}, claims, counted, each=True))
    # These never go dead, so nothing else would raise an alert.
    stuck = (each.claim for each in failures if each.free and each.claim.id in states)
    tallies.note(db, (tallies.Trouble(c.app, c.tenant, c.topic, c.queue, "unreachable", None, c.id) for c in stuck))
    return states


def lock_lost(db: Database, worker: str | None, spared: Collection[int], limit: int) -> list[tuple[Claim, int]]:
    """Lock running events whose lease has run out, or all those of a dead worker, each with its `max_attempts`."""
    lost = f"lease_until < {db.now_sql()}" if worker is None else "worker = %(worker)s"
    given = db.rows("spared", {"spared_id": ("int", [0, *spared])})
    sql = f"""
        SELECT {claim_columns(db)}, max_attempts FROM {EVENT}
        WHERE state = 'running' AND {lost} AND id NOT IN (SELECT spared_id FROM {given.sql})
        LIMIT %(limit)s {db.SKIP_LOCKED}
    """
    rows = db.query(sql, **given.params, worker=worker, limit=limit)
    return [(Claim._make(columns), max_attempts) for *columns, max_attempts in rows]


def any_expired(db: Database) -> bool:
    return bool(db.query(f"SELECT 1 FROM {EVENT} WHERE state = 'running' AND lease_until < {db.now_sql()} LIMIT 1"))


def payload_text(db: Database, claim: Claim) -> str:
    if claim.payload is not None:
        return claim.payload
    return str(db.query(f"SELECT payload FROM {EVENT} WHERE id = %(id)s", id=claim.id)[0][0])


def _given_back(db: Database, reason: str) -> str:
    """It gets its attempt back and is pending, unless someone has asked for it to be cancelled."""
    return f"""
        attempts = attempts - 1, state = CASE WHEN {_ASKED} IS NULL THEN 'pending' ELSE 'cancelled' END,
        finished_at = CASE WHEN {_ASKED} IS NOT NULL THEN {db.now_sql()} END, reason = coalesce({_ASKED}, {reason}),
        {flags(waits_for=f"CASE WHEN {_ASKED} IS NULL THEN waits_for END")}
    """


def _held(db: Database, claims: Sequence[Claim], **more: tuple[ColumnType, Sequence[Any]]) -> Fragment:
    return db.rows("held", {"id": ("int", [c.id for c in claims]), "token": ("int", [c.token for c in claims]), **more})


def _progress(kept: Kept | None) -> str | None:
    if not (kept and kept.progress):
        return None
    return json.dumps(dict(zip(("done", "total", "note"), kept.progress, strict=True)))


def _patience(db: Database, wait: bool) -> str:
    """Without `wait`, a statement fails if someone holds one of its rows: see `Database.gave_up_on_a_lock`."""
    return "true" if wait else db.impatient()


def _let_go(db: Database, claims: Sequence[Claim], changes: str, wait: bool, **params: Any) -> int:
    held = _held(db, claims)
    sql = f"""
        UPDATE {EVENT} SET {changes}, {_LET_GO} FROM {held.sql}
        WHERE {EVENT}.id = held.id AND lease_token = held.token AND {_patience(db, wait)}
    """
    return db.execute(sql, **held.params, **params)
