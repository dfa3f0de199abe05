"""All locking and batch SQL. `dialects` holds what differs between databases, and each other folder one subject."""

from collections.abc import Callable
from functools import cache

from django.core.exceptions import ImproperlyConfigured
from django.db import connections, router

from ..models import Job
from .dialects.base import Database
from .dialects.postgresql import PostgreSQL
from .dialects.sqlite import SQLite

__all__ = ["Database", "all_databases", "database"]

_DIALECTS: dict[str, Callable[[str], Database]] = {"postgresql": PostgreSQL, "sqlite": SQLite}


def database() -> Database:
    """The database that our tables are written to. The engine reads from it too, never from a replica."""
    return _dialect(router.db_for_write(Job))


def all_databases() -> list[Database]:
    """Those of the site's databases that have a dialect here."""
    return [_dialect(each.alias) for each in connections.all() if each.vendor in _DIALECTS]


@cache
def _dialect(alias: str) -> Database:
    vendor = connections[alias].vendor
    if vendor in _DIALECTS:
        return _DIALECTS[vendor](alias)
    raise ImproperlyConfigured(f"Database {alias!r} is {vendor}. durable_sched needs PostgreSQL or SQLite.")
