"""Giving each call into the site's code clean connections, as Django does for a request, without reconnecting."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import Context
from typing import Any

from django.core.cache import caches
from django.db import DatabaseError, InterfaceError, connections

from ...store import all_databases
from ..errors import HandlerStopped

logger = logging.getLogger(__name__)

#: A thread that has had nothing to do for this many seconds gives up the connections that a request would.
IDLE_AFTER = 1.0
#: Surrounds one call into the site's code.
Guard = Callable[[], AbstractContextManager[object]]


class Sessions:
    """The database sessions of the thread that made it. `with sessions:` cleans them after the block."""

    def __init__(self) -> None:
        states = {db.alias: db.session_state for db in all_databases()}
        self._connections: list[tuple[Any, Any]] = [(each, states.get(each.alias)) for each in connections.all()]

    def guard(self) -> "Sessions":
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self.clean() and error is None:
            raise HandlerStopped("the handler left a transaction open, and it was rolled back")

    def clean(self) -> bool:
        """Drop the connections that cannot be used again. True: one had a transaction open, now rolled back."""
        left_open = False
        for connection, session_state in self._connections:
            if connection.connection is None:
                continue
            connection.queries_log.clear()
            # Only the driver knows what was done behind Django's back.
            state = session_state(connection) if session_state else "idle"
            left_open |= state == "in transaction" or connection.in_atomic_block
            if state != "idle" or connection.in_atomic_block or connection.errors_occurred or not connection.autocommit:
                discard(connection)
        return left_open

    def check_before_use(self) -> None:
        """A connection may have died while the thread waited. A handler that uses none pays nothing for the check."""
        for connection, _ in self._connections:
            connection.health_check_enabled, connection.health_check_done = True, False

    def release(self) -> None:
        for connection, _ in self._connections:
            connection.close_if_unusable_or_obsolete()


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
