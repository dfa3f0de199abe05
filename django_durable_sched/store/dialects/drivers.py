"""What psycopg 3 and psycopg2 say differently."""

import select
from typing import Any

from django.db import Error


def sqlstate(error: Error) -> str | None:
    """PostgreSQL's code for an error, or None if it did not come from a PostgreSQL server."""
    return getattr(getattr(error.__cause__, "diag", None), "sqlstate", None)


def keeps_one_snapshot(isolation_level: object) -> bool:
    """Whether an `isolation_level` option is stricter than READ COMMITTED. Each driver has its own numbers."""
    # Imported here, as it needs a driver to be installed.
    from django.db.backends.postgresql.psycopg_any import IsolationLevel

    return isolation_level in (IsolationLevel.REPEATABLE_READ, IsolationLevel.SERIALIZABLE)


def run_bare(driver: Any, sql: str) -> int:
    """Run statements in one round trip, past Django and its instrumentation. Return the last one's number of rows."""
    if not hasattr(driver, "pgconn"):  # psycopg2
        with driver.cursor() as cursor:
            cursor.execute(sql)
            return max(int(cursor.rowcount), 0)
    # libpq's own call gives up Python's lock once, where a cursor does so at every step of its wait.
    result = driver.pgconn.exec_(sql.encode())
    if message := result.error_message:
        raise driver.OperationalError(message.decode(errors="replace"))
    return int(result.ntuples)


def mark(driver: Any) -> bytes | None:
    """Leave a mark that any statement wipes, by whatever route it is sent. None: this driver cannot."""
    if hasattr(driver, "pgconn"):
        try:
            driver.pgconn.put_copy_end()  # libpq refuses this by itself, and keeps the message until its next statement
        except driver.OperationalError:
            return bytes(driver.pgconn.error_message)
    return None


def still_has(driver: Any, mark: bytes | None) -> bool:
    return bool(mark) and driver.pgconn.error_message == mark


def has_unread_input(driver: Any) -> bool:
    """An idle connection has some if the server has ended its session."""
    if not hasattr(select, "poll"):  # Windows
        return bool(select.select([driver], [], [], 0)[0])
    poll = select.poll()
    poll.register(driver, select.POLLIN)
    return bool(poll.poll(0))
