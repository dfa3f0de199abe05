"""PostgreSQL: any number of nodes. Nothing here outlives a transaction, so PgBouncer's transaction mode is safe."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from functools import cache
from hashlib import sha256
from typing import Any

from django.db import connections, transaction
from django.utils.version import get_version_tuple

from .. import clock
from .base import EVENT, NO_TIME, Columns, Database, Fragment, Kind, SessionState, Wake, to_time

CHANNEL = "durable_sched"
FROZEN_AFTER = "5s"
# libpq waits for hours, by default, on a server that vanished without closing the socket.
_LIBPQ_TIMEOUTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}

_TYPES: dict[Kind, str] = {
    "int": "bigint",
    "bool": "boolean",
    "text": "text",
    "uuid": "uuid",
    "time": "timestamptz",
    "duration": "interval",
    "json": "jsonb",
}


def session_name(node_id: str) -> str:
    """The `application_name` of a node's connections."""
    return f"durable_sched:{node_id}"


class PostgreSQL(Database):
    # NO KEY, because plain FOR UPDATE would block inserts that reference the row.
    SKIP_LOCKED = "FOR NO KEY UPDATE SKIP LOCKED"
    IS = "IS NOT DISTINCT FROM"

    def now_sql(self, plus: timedelta = NO_TIME) -> str:
        if clock.simulated():
            return super().now_sql(plus)
        # Not clock_timestamp(): it is volatile, and a comparison with it cannot use an index.
        return f"(statement_timestamp() + interval '{plus.total_seconds():f} s')" if plus else "statement_timestamp()"

    def transaction(self) -> AbstractContextManager[None]:
        return transaction.atomic(using=self.alias)

    @contextmanager
    def engine_transaction(self) -> Iterator[None]:
        # Inside someone else's transaction, such as a test's, the limits would outlast this block.
        ours = not self.connection.in_atomic_block
        with self.transaction():
            if ours:
                if "isolation_level" in self.connection.settings_dict["OPTIONS"]:
                    # What is read after a lock is taken must include what its last holder committed.
                    self.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                self.execute(
                    f"SELECT set_config('idle_in_transaction_session_timeout', '{FROZEN_AFTER}', true),"
                    f" set_config('tcp_user_timeout', '{FROZEN_AFTER}', true)"
                )
            yield

    def lock(self, name: str, *, wait: bool = True) -> bool:
        key = int.from_bytes(sha256(f"{CHANNEL}:{name}".encode()).digest()[:8], "big", signed=True)
        function = "pg_advisory_xact_lock" if wait else "pg_try_advisory_xact_lock"
        [(taken,)] = self.query(f"SELECT {function}(%(key)s::bigint)", key=key)
        return wait or bool(taken)

    def rows(self, alias: str, columns: Columns) -> Fragment:
        arrays: dict[str, str] = {}
        selected, params = [], {}
        for name, (kind, values) in columns.items():
            key = f"{alias}_{name}"
            if arrays and values.count(values[0]) == len(values):
                # Most columns of a batch hold one value, which is sent and parsed once.
                params[key] = values[0]
                selected.append(f"%({key})s::{_TYPES[kind]} AS {name}")
            else:
                # The subquery hides the array's length. Expecting few rows, the planner looks each up by its index
                # and does not scan the table that they are joined to.
                params[key] = _array(kind, values)
                arrays[name] = f"(SELECT %({key})s::{_TYPES[kind]}[])"
                selected.append(name)
        source = f"unnest({', '.join(arrays.values())}) AS given ({', '.join(arrays)})"
        return Fragment(f"(SELECT {', '.join(selected)} FROM {source}) AS {alias}", params)

    def time(self, expression: str) -> str:
        return f"({expression} AT TIME ZONE 'UTC')"

    def byte_length(self, expression: str) -> str:
        return f"octet_length({expression})"

    def join_each(self, given: str, table: str, rest: str) -> str:
        return f"{given}, LATERAL (SELECT * FROM {table} WHERE {rest}) e"

    def ids_in(self, select: str) -> str:
        # Joined, the ids might be picked again for each row, past a LIMIT, or matched by scanning the whole table.
        return f"= ANY(ARRAY({select}))"

    def try_lock_sql(self, name: str) -> str:
        return f"pg_try_advisory_xact_lock(hashtextextended({name}, 0))"

    def lanes_sql(self, spans: str) -> str:
        first = f"""
            SELECT topic, queue, app, alone, priority, run_at, id FROM {EVENT}
            WHERE state = 'pending' AND turn = 0 AND {{start}} AND topic <= span.high
            ORDER BY topic, queue, app, alone, priority, run_at, id LIMIT 1
        """
        after = "(topic, queue, app, alone, priority) > (span.topic, span.queue, span.app, span.alone, span.priority)"
        return f"""
            WITH RECURSIVE lane AS (
                SELECT head.*, span.high FROM {spans}, LATERAL ({first.format(start="topic >= span.low")}) head
                UNION ALL
                SELECT head.*, span.high FROM lane span, LATERAL ({first.format(start=after)}) head
            )
        """

    def claimable_sql(self, lanes: str) -> str:
        # The lanes are merged first and locked afterwards, one row at a time, so only rows that are taken get locked.
        # The lock rechecks the row, which someone may have claimed, or even run and put off, since the snapshot.
        # It does so with IS: given `=` and statistics from an idle hour, the planner reads all of the "empty" ready
        # index for each row.
        return self.ids_in(f"""
            SELECT held.id FROM (
                SELECT ready.* FROM {lanes}, LATERAL (
                    SELECT id, run_at FROM {EVENT}
                    WHERE state = 'pending' AND turn = 0 AND topic = lane.topic AND queue = lane.queue
                        AND app = lane.app AND alone = lane.alone AND priority = lane.priority AND run_at <= %(until)s
                    ORDER BY run_at, id LIMIT %(window)s
                ) ready ORDER BY run_at, id
            ) merged, LATERAL (
                SELECT id FROM {EVENT}
                WHERE id = merged.id AND state {self.IS} 'pending' AND turn {self.IS} 0 AND run_at = merged.run_at
                {self.SKIP_LOCKED}
            ) held
            LIMIT %(limit)s
        """)

    def wake(self, what: Wake) -> None:
        # NOTIFY inside a transaction makes commits queue for one lock, so it is sent afterwards, once.
        connection, send = self.connection, _notifier(self.alias, what)
        if connection.in_atomic_block:
            if not any(hook[1] is send for hook in connection.run_on_commit):
                connection.on_commit(send, robust=True)
        elif connection.get_autocommit():
            connection.on_commit(send, robust=True)

    def up_since(self) -> datetime | None:
        return self._select_time("pg_postmaster_start_time()")

    def evict(self, node_id: str) -> None:
        # Only sessions in a transaction hold locks. An idle one may be PgBouncer's, and about to serve someone else.
        sql = """
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE starts_with(application_name, %(name)s) AND xact_start IS NOT NULL AND pid <> pg_backend_pid()
                AND datname = current_database() AND usename = session_user
        """
        self.execute(sql, name=session_name(node_id))

    def session_state(self, connection: Any) -> SessionState:
        driver = connection.connection
        return "closed" if driver.closed else "in transaction" if driver.info.transaction_status else "idle"

    def leave_pool(self) -> None:
        # Each thread keeps a connection while it is busy, so a pool sized for requests could only starve them.
        connection: Any = self.connection
        connection.close()
        connection.close_pool()
        options = connection.settings_dict["OPTIONS"]
        connection.settings_dict["OPTIONS"] = {name: value for name, value in options.items() if name != "pool"}

    def name_sessions(self, node_id: str) -> None:
        settings = self.connection.settings_dict
        settings["OPTIONS"] = {**_LIBPQ_TIMEOUTS, **settings["OPTIONS"], "application_name": session_name(node_id)}

    def can_listen(self) -> bool:
        """It takes psycopg 3.2 to wait for a notification with a timeout."""
        connection: Any = self.connection
        return get_version_tuple(connection.Database.__version__.split()[0]) >= (3, 2)

    def _read_clock(self) -> datetime:
        return self._select_time("statement_timestamp()")

    def _select_time(self, expression: str) -> datetime:
        moment: datetime = to_time(self.query(f"SELECT {self.time(expression)}")[0][0])
        return moment

    def _time_literal(self, moment: datetime) -> str:
        return f"'{moment.isoformat()}'::timestamptz"


@cache
def _notifier(alias: str, what: Wake) -> Callable[[], None]:
    def notify() -> None:
        with connections[alias].cursor() as cursor:
            cursor.execute(f"NOTIFY {CHANNEL}, '{what}'")

    return notify


def _array(kind: Kind, values: Sequence[Any]) -> str:
    """An array's literal. psycopg builds one element by element, in Python, which is several times slower."""
    if kind in ("int", "uuid") and None not in values:
        return "{" + ",".join(map(str, values)) + "}"
    elements = {value: _element(value) for value in set(values)}
    return "{" + ",".join(map(elements.__getitem__, values)) + "}"


def _element(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, timedelta):
        return f'"{value.days} days {value.seconds}.{value.microseconds:06} s"'
    return '"' + str(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
