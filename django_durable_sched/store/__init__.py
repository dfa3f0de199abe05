"""All locking and batch SQL. `dialects` holds what differs between databases, and each other folder one subject."""

from functools import cache
from typing import TYPE_CHECKING

from django.core.exceptions import ImproperlyConfigured
from django.db import connections, router

from .._core import lazy
from ..models import Job

if TYPE_CHECKING:
    from .dialects.base import Database
else:
    __getattr__ = lazy.exports(__name__, ".dialects.base")

__all__ = ["Database", "all_databases", "database"]

_VENDORS = ("postgresql", "sqlite")


def database() -> "Database":
    """The database that our tables are written to. The engine reads from it too, never from a replica."""
    return _dialect(router.db_for_write(Job))


def all_databases() -> list["Database"]:
    """Those of the site's databases that have a dialect here."""
    return [_dialect(each.alias) for each in connections.all() if each.vendor in _VENDORS]


@cache
def _dialect(alias: str) -> "Database":
    from .dialects import postgresql, sqlite  # Not at start-up: many processes never use our tables.

    vendor = connections[alias].vendor
    if vendor in _VENDORS:
        return postgresql.PostgreSQL(alias) if vendor == "postgresql" else sqlite.SQLite(alias)
    raise ImproperlyConfigured(f"Database {alias!r} is {vendor}. durable_sched needs PostgreSQL or SQLite.")
