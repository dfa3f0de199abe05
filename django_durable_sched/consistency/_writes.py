"""Noticing that a request wrote, from the statements that it really ran.

The router cannot tell: `db_for_write` is also asked for reads that must be fresh, and never for raw SQL.
"""

import re
from collections.abc import Callable
from typing import Any

from django.core.signals import request_started
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from . import _visit

_FIRST_WORD = re.compile(r"(?:[\s(]|--[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*(\w*)")
_READS = {"DECLARE", "FETCH", "SELECT", "SHOW", "TABLE", "VALUES"}
_HARMLESS = _READS | {"BEGIN", "CLOSE", "COMMIT", "NOTIFY", "PRAGMA", "RELEASE", "ROLLBACK", "SAVEPOINT", "SET"}
_CHANGE = re.compile(r"\b(?:INSERT|DELETE|MERGE|REPLACE\s+INTO|(?<!FOR )(?<!KEY )UPDATE)\b", re.IGNORECASE)


def is_write(sql: object) -> bool:
    """True when in doubt: a false alarm costs one query, whereas a missed write costs a stale page."""
    if not isinstance(sql, str) or not (first := _FIRST_WORD.match(sql)):
        return True
    word = first[1].upper()
    if word in ("WITH", "EXPLAIN") or (word in _HARMLESS and ";" in sql):
        return bool(_CHANGE.search(sql))
    return word not in _HARMLESS


def watch_every_thread() -> None:
    """An async view's queries run on another thread's connections, which the middleware cannot reach itself."""
    connection_created.connect(_watch)
    # For a connection that is already open. Django sends this in the thread that will run the request's queries.
    request_started.connect(watch_this_thread)


def watch_this_thread(**kwargs: object) -> None:
    for connection in connections.all(initialized_only=True):
        _watch(connection)


def _watch(connection: BaseDatabaseWrapper, **kwargs: object) -> None:
    if _notice not in connection.execute_wrappers:
        # At the front, because someone's `with execute_wrapper()` may be open, and pops the last one when it ends.
        connection.execute_wrappers.insert(0, _notice)


def _notice(execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: dict[str, Any]) -> Any:
    visit = _visit.current.get()
    if visit and not visit.wrote and is_write(sql):
        visit.note_write()
    return execute(sql, params, many, context)
