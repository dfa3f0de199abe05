"""What psycopg 3 and psycopg2 say differently."""

from django.db import Error


def sqlstate(error: Error) -> str | None:
    """PostgreSQL's code for an error, or None if it did not come from a PostgreSQL server."""
    return getattr(getattr(error.__cause__, "diag", None), "sqlstate", None)


def keeps_one_snapshot(isolation_level: object) -> bool:
    """Whether an `isolation_level` option is stricter than READ COMMITTED. Each driver has its own numbers."""
    # Imported here, as it needs a driver to be installed.
    from django.db.backends.postgresql.psycopg_any import IsolationLevel

    return isolation_level in (IsolationLevel.REPEATABLE_READ, IsolationLevel.SERIALIZABLE)
