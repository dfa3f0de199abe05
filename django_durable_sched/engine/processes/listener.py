"""Hearing PostgreSQL's wake-ups. They only shorten a wait: without them, polling finds the same work."""

import logging
from collections.abc import Callable
from typing import Any, get_args

from ...store import Database
from ...store.base import Wake
from ...store.postgresql import CHANNEL
from .heartbeat import new_id
from .loop import Loop

logger = logging.getLogger(__name__)

_WAKES = get_args(Wake)


class Listener(Loop):
    def __init__(self, db: Database, on_wake: Callable[[Wake], None]) -> None:
        super().__init__(db, "The listener")
        self._on_wake = on_wake
        self._connection: Any = None

    def step(self) -> float:
        with self.db.connection.wrap_database_errors:
            try:
                if self._connection:
                    self._listen()
                else:
                    self._connect()
            except Exception:
                self.close()
                raise
        return 0

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _connect(self) -> None:
        import psycopg

        # Not Django's connection, which may be a pool's.
        self._connection = psycopg.connect(**self.db.connection.get_connection_params(), autocommit=True)
        if not self._hears(self._connection):
            logger.info("Wake-ups do not pass through this connection pooler, so this node polls")
            self.stop()
            return
        self._connection.execute(f"LISTEN {CHANNEL}")
        for what in _WAKES:  # whatever was sent while we were not listening
            self._on_wake(what)

    def _listen(self) -> None:
        for notification in self._connection.notifies(timeout=5):
            if notification.payload in _WAKES:
                self._on_wake(notification.payload)

    def _hears(self, connection: Any) -> bool:
        """Try a channel that nobody else uses. In transaction mode, a LISTEN stays behind on a server connection,
        and the real channel's notifications would pile up in whichever client is given that connection next.
        """
        if connection.execute("SELECT pg_backend_pid()").fetchone()[0] == connection.info.backend_pid:
            return True  # no pooler is in between
        channel = f"{CHANNEL}_{new_id()}"
        connection.execute(f"LISTEN {channel}")
        self.db.execute(f"NOTIFY {channel}")
        self.db.connection.close()
        return bool(list(connection.notifies(timeout=1, stop_after=1)))
