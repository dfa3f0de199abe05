"""A PostgreSQL server's sessions: how many it has room for, which are ours, and how to hear from it."""

import select
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.version import get_version_tuple

from ..tables import CANCELLATION, EVENT

# libpq waits for hours, by default, on a server that vanished without closing the socket.
_LIBPQ_TIMEOUTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
#: The channel that gives the lowest and highest id of events that have ended, and the lock that its listeners share.
ENDS, ENDS_LOCK = "durable_sched_ends", 0x64735F656E6473
_KEPT_SETTINGS = ("application_name", "client_encoding", "TimeZone")
_ACTIVE = 1  # libpq's PQTRANS_ACTIVE
# The tightest of the three limits on connections, with how many of each are in use.
_TIGHTEST = """
    SELECT most, used FROM (
        SELECT current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
            - coalesce(current_setting('reserved_connections', true), '0')::int AS most,
            (SELECT sum(numbackends) FROM pg_stat_database) AS used
        UNION ALL SELECT datconnlimit, pg_stat_get_db_numbackends(oid) FROM pg_database
            WHERE datname = current_database() AND datconnlimit >= 0
        UNION ALL SELECT rolconnlimit, (SELECT count(*) FROM pg_stat_activity WHERE usename = session_user)
            FROM pg_roles WHERE rolname = session_user AND rolconnlimit >= 0 AND NOT rolsuper
    ) limits ORDER BY most - used LIMIT 1
"""
#: It drops the statements that PREPARE made, and leaves the driver's.
DEALLOCATE = """
    DO $$ DECLARE found text; BEGIN
        FOR found IN SELECT name FROM pg_prepared_statements WHERE from_sql LOOP
            EXECUTE format('DEALLOCATE %I', found);
        END LOOP;
    END $$
"""


class Capacity(NamedTuple):
    limit: int
    used: int
    #: The most that the live nodes may open together.
    demand: int
    #: This connection goes through a pooler, so opening one takes nothing from the server.
    pooled: bool
    #: The settings that decide which tables a statement reaches, as they are now.
    identity: tuple[str, str]

    @property
    def reserve(self) -> int:
        """The connections that handlers leave to the site."""
        return min(max(self.limit // 10, 5), self.limit // 4)

    def has_room_for(self, more: int) -> bool:
        """Whether the fleet can want more connections, and still leave the site its own and the reserve."""
        return self.pooled or max(self.used, self.demand) + more <= self.limit - self.reserve

    def too_many(self, more: int = 0) -> str | None:
        """A complaint, if the fleet could want more connections than there are."""
        if self.demand + more <= self.limit:
            return None
        return (
            f"The scheduler's processes may want {self.demand + more} connections, and the database allows "
            f"{self.limit}. Use fewer --threads or --processes, raise max_connections, or put a pooler in between."
        )


class _Database(Protocol):
    """What `Server` uses of the dialect that owns it."""

    alias: str

    @property
    def connection(self) -> BaseDatabaseWrapper: ...
    def query(self, sql: str, **params: Any) -> list[tuple[Any, ...]]: ...
    def execute(self, sql: str, **params: Any) -> int: ...
    def transaction(self) -> AbstractContextManager[None]: ...


class Server:
    def __init__(self, db: _Database) -> None:
        self._db = db

    @cached_property
    def isolation(self) -> str:
        """The level at which a transaction starts, unless Django's `OPTIONS` name one."""
        return str(self._db.query("SELECT current_setting('default_transaction_isolation')")[0][0])

    def leave_pool(self) -> None:
        # Each thread keeps a connection while it is busy, so a pool sized for requests could only starve them.
        connection: Any = self._db.connection
        connection.close()
        connection.close_pool()
        _without_pool(connection)

    def avoid_pool(self) -> None:
        """For a new thread in a process that keeps Django's pool: leave that to the site, and to handlers."""
        connections[self._db.alias] = self.new_connection()

    def new_connection(self) -> Any:
        """Like Django's own, through whatever wraps its backend, but never from its pool."""
        return _without_pool(self._db.connection.copy())

    def name_sessions(self, node_id: str) -> None:
        """Mark this process's connections as a node's, so that `evict` finds them."""
        settings = self._db.connection.settings_dict
        settings["OPTIONS"] = {**_LIBPQ_TIMEOUTS, **settings["OPTIONS"], "application_name": _session_name(node_id)}

    def capacity(self, demand: str = "0") -> Capacity:
        """`demand` is an expression."""
        sql = f"""
            SELECT most, used, {demand}, pg_backend_pid(), current_setting('search_path'), current_setting('role')
            FROM ({_TIGHTEST}) tightest
        """
        [(limit, used, wanted, pid, path, role)] = self._db.query(sql)
        return Capacity(limit, int(used), int(wanted), pid != self.pid(self._db.connection.connection), (path, role))

    @contextmanager
    def acting_as(self, identity: tuple[str, str]) -> Iterator[bool]:
        """Use a search path and role for the block, which is told whether the session had others."""
        connection = self._db.connection
        sql = """
            SELECT current_setting('search_path'), current_setting('role'),
                set_config('search_path', %(path)s, %(local)s), set_config('role', %(role)s, %(local)s)
        """
        local = not connection.get_autocommit()
        [(path, role, _, _)] = self._db.query(sql, path=identity[0], role=identity[1], local=local)
        if (path, role) == identity:
            yield False
            return
        failed = True
        try:
            yield True
            failed = False
        finally:
            if not (failed and local):  # then the rollback restores them
                self._db.query(sql, path=path, role=role, local=local)

    def reset_statement(self) -> str:
        """What returns this connection's session to how it is now, but for what `connection_created` has set up.

        If it gives a row, the session has a statement that PREPARE made, and must be closed.
        """
        # Not DISCARD ALL, which would also drop the plans of the driver's prepared statements and of triggers.
        connection = self._db.connection
        # Through a pooler, these were set by statements, and so a RESET would undo them.
        kept = {name: connection.connection.info.parameter_status(name) for name in _KEPT_SETTINGS}
        again = "".join(connection.ops.compose_sql(f"SET {name} = %s; ", [value]) for name, value in kept.items())  # type: ignore[attr-defined]
        return f"""
            CLOSE ALL; SET SESSION AUTHORIZATION DEFAULT; RESET ALL; RESET ROLE; UNLISTEN *; DISCARD TEMP;
            DISCARD SEQUENCES; SELECT pg_advisory_unlock_all(); {again}
            SELECT 1 FROM pg_prepared_statement() WHERE from_sql
        """

    def evict(self, node_id: str) -> None:
        # Only sessions in a transaction hold locks. An idle one may be PgBouncer's, and about to serve someone else.
        self._terminate(
            "starts_with(application_name, %(name)s) AND xact_start IS NOT NULL", name=_session_name(node_id)
        )

    def terminate(self, pid: int, quiet_for: float) -> None:
        """End a session of this process's that has gone silent.

        A pooler hides the real process id. Then those go that have sat in a transaction for as long, with their locks.
        """
        hidden = """
            NOT EXISTS (SELECT 1 FROM pg_stat_activity WHERE pid = %(pid)s)
            AND state LIKE 'idle in transaction%%' AND state_change < now() - %(quiet)s * interval '1 s'
        """
        ours = "application_name = current_setting('application_name') AND starts_with(application_name, %(name)s)"
        self._terminate(f"{ours} AND (pid = %(pid)s OR {hidden})", pid=pid, quiet=quiet_for, name=_session_name(""))

    def is_working(self, pid: int, quiet_for: float) -> bool:
        """Whether a session is in a statement, or was a moment ago.

        A pooler hides the real process id, so for an unknown one, any session of the same name counts.
        """
        working = "state NOT LIKE 'idle%%' OR state_change > now() - %(quiet)s * interval '1 s'"
        with self._as_login_role():
            sql = f"""
                SELECT coalesce(
                    bool_or(coalesce({working}, true)) FILTER (WHERE pid = %(pid)s),
                    bool_or(state = 'active' AND query_start < now() - %(quiet)s * interval '1 s')
                        FILTER (WHERE application_name = current_setting('application_name')),
                    false
                ) FROM pg_stat_activity
            """
            return bool(self._db.query(sql, pid=pid, quiet=quiet_for)[0][0])

    def can_listen(self) -> bool:
        """psycopg 3.1 cannot wait for a notification with a timeout."""
        connection: Any = self._db.connection
        return not (3,) <= get_version_tuple(connection.Database.__version__.split()[0]) < (3, 2)

    def listen_for_ends(self) -> bool:
        """For as long as this connection is open. False: it cannot hear."""
        if not self.can_listen() or self.capacity().pooled:
            return False
        self._db.execute(f"LISTEN {ENDS}")
        self._db.execute(f"SET lock_timeout = '1s'; SELECT pg_advisory_lock_shared({ENDS_LOCK})")
        return True

    def hides_end_of(self, event_id: int) -> bool:
        """Whether the open transaction wrote an event or its cancellation, or sees no later commit."""
        # A row that we see although its writer is in progress is ours. `xmin` is the low 32 bits of the writer's id.
        sql = f"""
            SELECT current_setting('transaction_isolation') NOT LIKE 'read%%' OR coalesce((
                SELECT bool_or(pg_xact_status((ours + later)::text::xid8) = 'in progress') FILTER (WHERE later < 1e7)
                FROM (
                    SELECT xmin AS writer FROM {EVENT} WHERE id = %(id)s
                    UNION ALL SELECT xmin FROM {CANCELLATION} WHERE event_id = %(id)s
                ) seen, (SELECT pg_current_xact_id_if_assigned()::text::bigint AS ours) us,
                    LATERAL (SELECT (writer::text::bigint - ours) & 4294967295 AS later) distance
            ), false)
        """
        return bool(self._db.query(sql, id=event_id)[0][0])

    @staticmethod
    def notifications(driver: Any, timeout: float) -> list[str]:
        """Wait for notifications, and return their payloads as soon as there are any."""
        if callable(driver.notifies):
            return [each.payload for each in driver.notifies(timeout=timeout, stop_after=1)]
        if driver.notifies or select.select([driver], [], [], timeout)[0]:  # psycopg2
            driver.poll()
        payloads = [each.payload for each in driver.notifies]
        driver.notifies.clear()
        return payloads

    @staticmethod
    def pid(driver: Any) -> int:
        return int(driver.info.backend_pid)

    @staticmethod
    def awaits_answer(driver: Any) -> bool:
        """It takes none of the driver's locks, so any thread may ask."""
        return not driver.closed and bool(driver.info.transaction_status == _ACTIVE)

    @staticmethod
    def cut(driver: Any, *, unless_answered: bool) -> bool:
        """From any thread, make the statement that a connection waits for fail."""
        with suppress(OSError), socket.socket(fileno=socket.dup(driver.fileno())) as wire:
            if not (unless_answered and select.select([wire], [], [], 0)[0]):
                wire.shutdown(socket.SHUT_RDWR)
                return True
        return False

    def _terminate(self, where: str, **params: Any) -> None:
        sql = f"""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE {where} AND pid <> pg_backend_pid() AND datname = current_database() AND usename = session_user
        """
        with self._as_login_role():
            self._db.execute(sql, **params)

    @contextmanager
    def _as_login_role(self) -> Iterator[None]:
        # A role that was assumed may neither see nor end the sessions of the role that logged in.
        with self._db.transaction():
            self._db.execute("SET LOCAL ROLE NONE")
            yield


def _session_name(node_id: str) -> str:
    return f"durable_sched:{node_id}"


def _without_pool(connection: Any) -> Any:
    options = connection.settings_dict["OPTIONS"]
    connection.settings_dict["OPTIONS"] = {name: value for name, value in options.items() if name != "pool"}
    return connection
