"""Where a server stands in the write-ahead log, and how far it has seen events get."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime, timezone
from typing import NamedTuple
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, Error, connections, transaction

from . import _dialect, database
from .base import EVENT, Database, to_time

_LSN = re.compile(r"([0-9A-Fa-f]{1,8})/([0-9A-Fa-f]{1,8})")
_CLUSTER = "(SELECT system_identifier & 4294967295 FROM pg_control_system())"
_TIMELINE = "('x' || left(pg_walfile_name(pg_current_wal_insert_lsn()), 8))::bit(32)::bigint"
_NOW = "statement_timestamp() AT TIME ZONE 'UTC'"


class Position(NamedTuple):
    """A place in the log. The same `lsn` occurs again in another cluster, and on the timeline after a failover."""

    cluster: int
    timeline: int
    lsn: int


class Standing(NamedTuple):
    """What a server has. Every statement that follows on the same connection sees at least this much."""

    #: By the server's own clock.
    at: datetime
    #: None on a database without a log. A standby may be on a later timeline than it reports.
    position: Position | None = None
    standby: bool = False
    #: The timeline that a standby is receiving, if it is connected and our role may know.
    receiving: int | None = None
    #: Where a promoted standby left the timeline before, if it still remembers.
    forked_at: int | None = None
    #: The caller's transaction keeps one snapshot, taken no earlier than `at`.
    frozen: bool = False


class OpenEvent(NamedTuple):
    """An event that is not done. If it has finished, it never will be."""

    id: int
    finished_at: datetime | None


def parse_lsn(text: object) -> int | None:
    """The number that a PostgreSQL log position such as `"0/16B3748"` stands for, or None if it is malformed."""
    found = _LSN.fullmatch(text.strip()) if isinstance(text, str) else None
    return int(found[1], 16) << 32 | int(found[2], 16) if found else None


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def primary_alias() -> str:
    """The database whose position a receipt holds, and of which `REPLICAS` are copies."""
    unused = connections.settings[DEFAULT_DB_ALIAS]["ENGINE"] == "django.db.backends.dummy"
    return database().alias if unused else DEFAULT_DB_ALIAS


def in_transaction(alias: str) -> bool:
    """Whether a transaction is open, other than the one that `TestCase` wraps around a test."""
    connection = connections[alias]
    if connection.in_atomic_block:
        return not all(getattr(block, "_from_testcase", False) for block in connection.atomic_blocks)
    return connection.connection is not None and not connection.autocommit


@contextmanager
def contained(alias: str) -> Iterator[None]:
    """A database error in this block leaves the caller's transaction usable, and no broken connection behind."""
    connection = connections[alias]
    try:
        with transaction.atomic(using=alias) if connection.in_atomic_block else nullcontext():
            yield
    except Error:
        if not connection.in_atomic_block and connection.connection is not None and not connection.is_usable():
            connection.close()
        raise


def committed_position(alias: str) -> tuple[Position | None, datetime]:
    """A position that lies after everything committed so far, and the time."""
    if connections[alias].vendor != "postgresql":
        return None, datetime.now(timezone.utc)
    # The insert position is always late enough, but an idle replica can take many seconds to reach it.
    # A commit that waited for the disk is covered by the flush position, which is sent at once.
    sql = f"""
        SELECT {_CLUSTER}, {_TIMELINE}, {_NOW}, CASE current_setting('synchronous_commit')
            WHEN 'off' THEN pg_current_wal_insert_lsn() ELSE pg_current_wal_flush_lsn() END::text
    """
    with connections[alias].cursor() as cursor:
        cursor.execute(sql)
        cluster, timeline, now, lsn = cursor.fetchone()
    return Position(cluster, timeline, parse_lsn(lsn) or 0), to_time(now)


def standing(alias: str) -> Standing:
    connection = connections[alias]
    if connection.vendor != "postgresql":
        return Standing(datetime.now(timezone.utc))
    sql = f"""
        SELECT {_CLUSTER}, standby, receiving, {_NOW}, transaction_timestamp() AT TIME ZONE 'UTC',
            current_setting('transaction_isolation') IN ('repeatable read', 'serializable'),
            CASE WHEN standby THEN greatest(
                receiving,
                (SELECT timeline_id FROM pg_control_checkpoint()),
                (SELECT min_recovery_end_timeline FROM pg_control_recovery())
            ) ELSE {_TIMELINE} END,
            CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END::text,
            -- Crash recovery sets the replay position too, but receives nothing.
            CASE WHEN NOT standby AND pg_last_wal_receive_lsn() IS NOT NULL THEN pg_last_wal_replay_lsn()::text END
        FROM (
            SELECT pg_is_in_recovery() AS standby,
                (SELECT nullif(received_tli, 0) FROM pg_stat_wal_receiver WHERE status = 'streaming') AS receiving
        ) server
    """
    with connection.cursor() as cursor:
        cursor.execute(sql)
        cluster, standby, receiving, now, began, one_snapshot, timeline, lsn, forked_at = cursor.fetchone()
    if frozen := one_snapshot and connection.in_atomic_block:
        # The transaction goes on seeing what it saw first, however far the server has got since.
        now, lsn = began, None if standby else lsn
    position = Position(cluster, timeline, parse_lsn(lsn) or 0)
    return Standing(to_time(now), position, standby, receiving, parse_lsn(forked_at), frozen)


def stored_uids(db: Database, ids: Sequence[int]) -> set[UUID]:
    """The uids of the events with these ids. SQLite gives the id of an event that was rolled back to the next one."""
    given = db.rows("given", {"id": ("int", ids)})
    sql = f"SELECT (SELECT CAST(uid AS text) FROM {EVENT} e WHERE e.id = given.id) FROM {given.sql}"
    return {UUID(uid) for (uid,) in db.query(sql, **given.params) if uid}


def open_events(alias: str, ids: Sequence[int], span: tuple[int, int] | None) -> list[OpenEvent]:
    """Those of the events that have a row and are not done, and the first hundred such in a span of ids."""
    db = _dialect(alias)
    select = f"SELECT e.id, {db.time('e.finished_at')} FROM"
    rows: list[tuple[int, object]] = []
    if in_transaction(db.alias) and (seen := db.last_visible_event()) is not None:
        # The transaction's snapshot may be older than an event, whose missing row would pass for pruned.
        rows += [(id, None) for id in (*ids, *(span or ())) if id > seen]
    if ids:
        given = db.rows("given", {"id": ("int", ids)})
        sql = f"{select} {given.sql} CROSS JOIN {EVENT} e WHERE e.id = given.id AND e.state <> 'done'"
        rows += db.query(sql, **given.params)
    if span:
        sql = f"{select} {EVENT} e WHERE e.id BETWEEN %(low)s AND %(high)s AND e.state <> 'done' ORDER BY id LIMIT 100"
        rows += db.query(sql, low=span[0], high=span[1])
    return [OpenEvent(id, to_time(finished_at)) for id, finished_at in sorted(dict(rows).items())]


def open_span(db: Database, span: tuple[int, int], since: datetime) -> tuple[int, int] | None:
    """Narrow a span of ids to the events in it that are unfinished, or that failed since a time."""
    sql = f"""
        SELECT min(id), max(id) FROM {EVENT}
        WHERE id BETWEEN %(low)s AND %(high)s AND state <> 'done' AND (finished_at IS NULL OR finished_at >= %(since)s)
    """
    [(low, high)] = db.query(sql, low=span[0], high=span[1], since=since)
    return None if low is None else (low, high)
