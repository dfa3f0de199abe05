"""Hearing PostgreSQL's wake-ups. They only shorten a wait: without them, polling finds the same work."""

import logging
from collections.abc import Callable
from contextlib import closing
from time import monotonic
from typing import Any, get_args

from ...store import Database
from ...store.dialects.base import Wake
from ...store.dialects.postgresql import CHANNEL
from ...store.dialects.server import Server
from .heartbeat import beat_seconds, new_id
from .loop import Loop

logger = logging.getLogger(__name__)

_WAKES = get_args(Wake)


class Listener(Loop):
    def __init__(self, db: Database, server: Server, on_wake: Callable[[Wake], None]) -> None:
        super().__init__(db, "The listener")
        self._server, self._on_wake = server, on_wake
        self._listening: Any = None
        self._ping_at = 0.0

    def step(self) -> float:
        connection = self.db.connection
        if connection.connection is None or connection.connection is not self._listening:
            self._listen()
        elif monotonic() >= self._ping_at:
            # A connection that has gone silent looks just like one with nothing to say.
            self.db.query("SELECT 1")
            self._ping_at = monotonic() + 2 * beat_seconds()
        else:
            with connection.wrap_database_errors:
                heard = self._server.notifications(self._listening, min(self._ping_at - monotonic() + 0.01, 5))
            for what in filter(heard.__contains__, _WAKES):
                self._on_wake(what)
        return 0

    def _listen(self) -> None:
        if not self._server.can_listen():
            self._give_up("Wake-ups need psycopg 3.2 or later")
        elif self._server.capacity().pooled and not self._hears():
            self._give_up("Wake-ups do not pass through this connection pooler")
        else:
            self.db.execute(f"LISTEN {CHANNEL}")
            self._listening = self.db.connection.connection
            for what in _WAKES:  # whatever was sent while we were not listening
                self._on_wake(what)

    def _hears(self) -> bool:
        """Try a channel that nobody else uses. In transaction mode, a LISTEN stays behind on a server connection,
        and the real channel's notifications would pile up in whichever client is given that connection next.
        """
        channel = f"{CHANNEL}_{new_id()}"
        self.db.execute(f"LISTEN {channel}")
        with closing(self._server.new_connection()) as other, other.cursor() as cursor:
            cursor.execute(f"NOTIFY {channel}")
        with self.db.connection.wrap_database_errors:
            return bool(self._server.notifications(self.db.connection.connection, 1))

    def _give_up(self, why: str) -> None:
        logger.info("%s, so this node polls", why)
        self.stop()
