"""Setting up the connections of a process that does nothing but run the engine, for months."""

from django.db import InterfaceError, InternalError, OperationalError

from ...store import Database, all_databases

#: The database is away, locked or read-only, or has ended our session. Trying again can help.
TRANSIENT = (OperationalError, InterfaceError, InternalError)


def dedicate(db: Database, node_id: str) -> None:
    for each in all_databases():
        each.leave_pool()
    db.name_sessions(node_id)
