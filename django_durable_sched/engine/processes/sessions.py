"""Giving each call into the site's code clean database sessions, and reconnecting only when that takes it."""

import logging
import re
from collections.abc import Callable
from contextlib import nullcontext, suppress
from contextvars import Context
from math import inf
from time import monotonic
from typing import Any

from django.core.cache import caches
from django.db import DatabaseError, Error, InterfaceError, connections

from ...outbox._event import Event, running
from ...store import Database, all_databases, database
from ...store.dialects.server import ENDS_LOCK
from ..errors import HandlerStopped, NoConnection
from .connections import gate_of, urgent
from .heartbeat import beat_seconds
from .schemas import Schemas
from .watchdog import Watch

logger = logging.getLogger(__name__)

#: A thread that has had nothing to do for this many seconds gives up the connections that a request would.
IDLE_AFTER = 1.0

# What is known to leave nothing behind in a session. Anything else, such as SET, PRAGMA, or a SELECT of a function
# that may do either, costs a new connection, as every request does by default.
_ORDINARY = re.compile(
    r"[\s(]*(?:INSERT|UPDATE|DELETE|WITH|BEGIN|SAVEPOINT|RELEASE|ROLLBACK|NOTIFY"
    r"|SELECT\s(?:.*?\sFROM\s|\(?statement_timestamp|\d))",
    re.IGNORECASE | re.DOTALL,
)
_LASTING = re.compile(
    rf"set_config(?!\('lock_timeout', '20ms', true\))|advisory_lock(?!\({ENDS_LOCK}\))|into temp|;\s*\S"
)
_SITES_TABLE = re.compile(r'(?:FROM|JOIN|INTO|UPDATE) "(?!durable_sched_)')
_sessions: dict[object, "_Session"] = {}


class _Session:
    """One connection of a thread that runs the site's code."""

    def __init__(self, connection: Any, db: Database | None, shared: bool) -> None:
        self.connection, self._db, self._shared = connection, db, shared
        #: The next handler must not get this session.
        self.changed = False
        self._changed_by: Event | None = None
        self._set_aside: dict[Event | None, Any] = {}
        self._identity: tuple[str, str] | None = None
        self._own_statements = False
        #: It was opened ahead of a handler, which has not used it yet.
        self.unused_since = inf
        self._trusted_until = 0.0
        self._schemas = Schemas(connection, shared=shared) if hasattr(connection, "set_tenant") else None
        self._ensure_connection, connection.ensure_connection = connection.ensure_connection, self._prepare
        connection.execute_wrappers.insert(0, self._execute)
        # Another alias may lead to several servers, and one cannot be asked about a session on another.
        self._watch = Watch(db, patience=4 * beat_seconds()) if db is database() else None
        _sessions[connection] = self

    def close(self) -> None:
        del _sessions[self.connection]
        del self.connection.ensure_connection
        with suppress(ValueError):
            self.connection.execute_wrappers.remove(self._execute)
        if self._schemas:
            self._schemas.close()
        if self._watch:
            self._watch.close()

    def clean(self, after: Event | None) -> bool:
        """True: a transaction was open, and is now rolled back."""
        connection = self.connection
        if self._schemas and self._schemas.chosen:
            for event in [after] if self._shared else list(self._schemas.chosen):
                self._schemas.forget(event)
        if after in self._set_aside:
            self._set_aside.pop(after).close()
        if connection.connection is None:
            return False
        connection.queries_log.clear()
        # Only the driver knows what was done behind Django's back.
        state = self._db.session_state(connection) if self._db else "idle"
        left_open = state == "in transaction" or connection.in_atomic_block
        changed = self.changed and (not self._shared or self._changed_by in (after, None))
        if changed or left_open or state != "idle" or connection.errors_occurred or not connection.autocommit:
            discard(connection)
            self.changed = False
        return bool(left_open)

    def connect_ahead(self) -> None:
        connection, now = self.connection, monotonic()
        if connection.connection is not None and now < self._trusted_until:
            # A check costs a round trip for each event. This connection answered a moment ago, so its check can wait
            # until a handler uses it.
            if not connection.health_check_done:
                connection.health_check_done, self.unused_since = True, -inf
        else:
            if connection.health_check_enabled and not connection.health_check_done:
                self.unused_since = inf  # or `_prepare` would check it a second time
            connection.close_if_health_check_failed()
            connection.ensure_connection()
            self._trusted_until = now + IDLE_AFTER
        self.unused_since = min(self.unused_since, monotonic())

    def touched_by(self, event: Event) -> bool:
        return self.changed or event in self._set_aside or bool(self._schemas and event in self._schemas.chosen)

    def _prepare(self) -> None:
        if self.unused_since < inf and monotonic() - self.unused_since > IDLE_AFTER:
            self._replace_if_dead()
        if self._shared and not self._own_statements:
            self._switch_to(running.get())
        if self.connection.connection is not None or self._own_statements:
            self._ensure_connection()
            return
        # What the site's `connection_created` receivers set up is part of a clean session.
        self.changed, self._own_statements = False, True
        try:
            with self._schemas.default() if self._schemas else nullcontext():
                self._connect()
        finally:
            self._own_statements = False

    def _connect(self) -> None:
        if not (self._db and self._db.server):
            self._ensure_connection()
            return
        first = not any(self._is_like(other) and other.connection.connection for other in _sessions.copy().values())
        capacity, may_keep = gate_of(self._db).connect(self._ensure_connection, first=first)
        self._identity, self.changed, self._changed_by = capacity.identity, not may_keep, None

    def _replace_if_dead(self) -> None:
        """The handler has begun, and was promised a connection."""
        self.unused_since, connection = inf, self.connection
        if connection.connection is not None and not connection.in_atomic_block and not connection.is_usable():
            discard(connection)
            token = urgent.set(True)
            try:
                self._prepare()
            finally:
                urgent.reset(token)

    def _is_like(self, other: "_Session") -> bool:
        return other._db is self._db and other._shared == self._shared

    def _switch_to(self, event: Event | None) -> None:
        """Async handlers take turns on one thread. A session that one of them changed stays that one's alone."""
        connection = self.connection
        if self._schemas:
            self._schemas.restore()
        if self.changed and self._changed_by not in (event, None) and connection.connection is not None:
            self._set_aside[self._changed_by], connection.connection = connection.connection, None
            self.changed = False
        if event in self._set_aside:
            discard(connection)
            connection.connection, self.changed, self._changed_by = self._set_aside.pop(event), True, event

    def _execute(self, execute: Any, sql: Any, *rest: Any) -> Any:
        if self._own_statements or (self._schemas and self._schemas.is_its_own(sql)):
            return execute(sql, *rest)
        self.unused_since = inf
        if not (isinstance(sql, str) and _ORDINARY.match(sql)) or _LASTING.search(sql.lower()):
            self.changed, self._changed_by = True, running.get()
        elif (
            self._may_hide_our_tables() and self._identity and "durable_sched_" in sql and not _SITES_TABLE.search(sql)
        ):
            return self._execute_ours(self._identity, lambda: execute(sql, *rest))
        return execute(sql, *rest)

    def _may_hide_our_tables(self) -> bool:
        return self.changed or bool(self._schemas and self._schemas.hide_our_tables)

    def _execute_ours(self, identity: tuple[str, str], execute: Callable[[], Any]) -> Any:
        """An acknowledgement, a step or a `publish` must find our tables whatever path or role the handler has set."""
        assert self._db
        assert self._db.server
        self._own_statements = True
        try:
            with self._db.server.acting_as(identity):
                return execute()
        finally:
            self._own_statements = False


class Sessions:
    """The database sessions of the thread that made it. `with sessions:` cleans them after the block.

    They are `shared` if async handlers take turns on the thread.
    """

    def __init__(self, *, shared: bool = False) -> None:
        known = {db.alias: db for db in all_databases()}
        self._all = [_Session(connection, known.get(connection.alias), shared) for connection in connections.all()]

    def guard(self) -> "Sessions":
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self.clean() and error is None:
            raise HandlerStopped("the handler left a transaction open, and it was rolled back")

    def clean(self, after: Event | None = None) -> bool:
        """Drop the connections that cannot be used again. True: one had a transaction open, now rolled back."""
        left_open = False
        for session in self._all:
            left_open |= session.clean(after)
        return left_open

    def touched_by(self, event: Event) -> bool:
        """Whether an async handler may have left something for `clean`. Any thread may ask."""
        return any(session.touched_by(event) for session in self._all)

    def check_before_use(self) -> None:
        """A connection may have died while the thread waited. A handler that uses none pays nothing for the check."""
        for session in self._all:
            session.connection.health_check_enabled, session.connection.health_check_done = True, False

    def release(self) -> None:
        for session in self._all:
            # Or Django's look at it could reconnect, and an error from that would end the thread.
            session.unused_since = inf
            session.connection.close_if_unusable_or_obsolete()

    def close(self) -> None:
        for session in self._all:
            session.close()


def connect_ahead(alias: str) -> None:
    """Raises `NoConnection`, and no other error: any other is for the handler to meet, if it uses this database."""
    connection = connections[alias]
    if connection.vendor != "postgresql" or not (session := _sessions.get(connection)):
        return
    try:
        session.connect_ahead()
    except Error as error:
        if isinstance(error, NoConnection):
            raise


def clean_context() -> Context:
    """Run each call into the site's code in a copy of it: the active language and time zone live in the context."""
    context = Context()
    context.run(caches.all)  # they live there too, and made now, they keep their connections from call to call
    return context


def discard(connection: Any) -> None:
    # Inside an atomic block, close() would only mark the connection as broken, for good.
    connection.in_atomic_block = connection.closed_in_transaction = connection.needs_rollback = False
    try:
        connection.close()
    except (DatabaseError, InterfaceError):
        logger.debug("A broken connection did not close cleanly", exc_info=True)
