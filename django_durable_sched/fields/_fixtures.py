"""Rows that `loaddata` saves. Their jobs wait for the end of the load, which may yet bring those jobs, or a tenant."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connections, transaction
from django.db.models import Model, signals

from ..jobs import owned
from ..models import Job, OutboxEvent
from . import _follow
from ._job_field import JobField
from ._row_jobs import RowJobs


class Load:
    """What has been loaded on one connection.

    Django has no signal for the end of a load. The commit will do, except under `TestCase`, where none comes. But a
    load's last step is to call the connection's `check_constraints`, so this takes that method's place.
    """

    def __init__(self, connection: Any) -> None:
        self._connection, self._check_constraints = connection, connection.check_constraints
        #: By field and schema. A key that outlives a rollback does no harm, since the row is read again.
        self.keys: dict[tuple[JobField, str | None], list[Any]] = defaultdict(list)
        self.has_our_rows = False
        connection.check_constraints = self

    @classmethod
    def on(cls, using: str) -> "Load":
        current: object = connections[using].check_constraints
        return current if isinstance(current, cls) else cls(connections[using])

    def __call__(self, *args: Any, **options: Any) -> None:
        self._check_constraints(*args, **options)
        has_our_rows, self.has_our_rows = self.has_our_rows, False
        # If the load held jobs or events, wait for its commit: until their sequences are reset, a new id may be taken.
        if not has_our_rows:
            self.finish()

    def finish(self) -> None:
        loaded, self.keys = self.keys, defaultdict(list)
        for (field, schema), keys in loaded.items():
            with self._in(schema):
                _follow.follow(RowJobs(field, self._connection.alias), keys)

    @contextmanager
    def _in(self, schema: str | None) -> Iterator[None]:
        """Under django-tenants, a transaction may have gone to another schema by the time that it commits."""
        if schema is None:
            yield
            return
        before = self._connection.tenant, self._connection.include_public_schema
        self._connection.set_schema(schema)
        try:
            yield
        finally:
            self._connection.set_tenant(*before)


def listen() -> None:
    for model in (Job, OutboxEvent):
        signals.pre_save.connect(_loading_ours, sender=model)


def follow_later(of: RowJobs, key: Any) -> None:
    load = Load.on(of.using)
    load.keys[of.field, of.schema].append(key)
    transaction.on_commit(load.finish, using=of.using)


def _loading_ours(instance: Model, raw: bool, using: str, **details: Any) -> None:
    if raw:
        Load.on(using).has_our_rows = True
        if isinstance(instance, Job):
            owned.make_way(instance, using)
