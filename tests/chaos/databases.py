"""The database of a chaos run, as the nodes reach it and as the driver inspects it."""

import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime, timezone

import psycopg

from tests.support.pgbouncer import PgBouncer
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy

MAX_CONNECTIONS = 100


class SqliteFile(ExitStack):
    name = "SQLite"
    #: A process that is frozen with the write lock freezes every other.
    one_writer = True
    #: Times are compared as text, so it needs as many decimals as Django writes.
    now_sql = "strftime('%Y-%m-%d %H:%M:%f000', 'now')"

    def __init__(self, directory):
        super().__init__()
        self._path = directory / "chaos.sqlite3"

    def settings_for(self, node):
        options = {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"}
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(self._path), "OPTIONS": options}

    def environment_for(self, node):
        return {}

    def execute(self, sql):
        with closing(sqlite3.connect(self._path, timeout=60, isolation_level=None)) as connection:
            return connection.execute(sql).fetchall()


class Cluster(ExitStack):
    """A primary with a synchronous replica, behind proxies.

    Node 1 also goes through PgBouncer, and node 2's clock is an hour ahead.
    """

    name = "PostgreSQL"
    one_writer = False
    now_sql = "now()"

    def __init__(self, directory):
        super().__init__()
        self.primary = self.enter_context(Postgres(max_connections=MAX_CONNECTIONS))
        self.replica = self.enter_context(self.primary.replica(synchronous=True))
        self.bouncer = self.enter_context(PgBouncer(self.primary.port, server_login_retry=1, default_pool_size=30))
        self.proxies = [self.enter_context(Proxy(each.port)) for each in (self.primary, self.replica, self.bouncer)]
        self._taken = []

    def settings_for(self, node):
        *servers, bouncer = self.proxies
        if node == 1:
            return self.bouncer.django_settings() | {"PORT": bouncer.port}
        return self.primary.django_settings() | {
            "HOST": ",".join(server.host for server in servers),
            "PORT": ",".join(str(server.port) for server in servers),
            "OPTIONS": {"target_session_attrs": "read-write"},
        }

    def environment_for(self, node):
        if node != 2:
            return {}
        # The library without its wrapper program, so that the node is our own child and gets our signals.
        library = subprocess.check_output(["faketime", "-m", "-f", "+1h", "printenv", "LD_PRELOAD"], text=True)
        return {"LD_PRELOAD": library.strip(), "FAKETIME": "+1h", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}

    def execute(self, sql):
        return self._taken[0].execute(sql).fetchall() if self._taken else self.primary.execute(sql)

    @contextmanager
    def few_connections_left(self):
        """Take all but a few, which is slow, and give a function that takes whatever is free."""

        def take(how_many=MAX_CONNECTIONS):
            with suppress(psycopg.OperationalError):
                for _ in range(how_many):
                    self._taken.append(psycopg.connect(self.primary.url(), autocommit=True))

        [(used,)] = self.execute("SELECT sum(numbackends) FROM pg_stat_database")
        try:
            take(MAX_CONNECTIONS - used - 10)
            yield take
        finally:
            while self._taken:
                self._taken.pop().close()

    def fail_over(self):
        """Crash the primary and promote the replica. A new replica then takes the old primary's port."""
        old, self.primary = self.primary, self.replica
        old.stop("immediate")
        old.destroy()
        self.primary.promote()
        port = self.bouncer.port
        self.bouncer.destroy()
        self.bouncer = PgBouncer(self.primary.port, **self.bouncer.settings)
        self.bouncer.port = port
        self.enter_context(self.bouncer)
        self.replica = self.enter_context(self.primary.replica(synchronous=True))
        self.replica.stop()
        self.replica.port = old.port
        self.replica.start()


def moment(value):
    """A time from either database."""
    return datetime.fromisoformat(value).replace(tzinfo=timezone.utc) if isinstance(value, str) else value
