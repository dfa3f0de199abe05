"""The router. Django may load it before the apps, so it imports nothing that needs a model until it is asked."""

from typing import Any

from django.db import router
from django.db.models import Model

from .._core import conf


class ReplicaRouter:
    """Sends a request's reads to one of `REPLICAS` that has its receipt's write, and all else to the primary.

    It has no opinion on a model that another router writes elsewhere, so the order of the routers does not matter.
    """

    def db_for_read(self, model: type[Model], **hints: Any) -> str | None:
        from ._servers import read_alias

        return read_alias() if router.db_for_write(model, **hints) == _primary() else None

    def db_for_write(self, model: type[Model], **hints: Any) -> str | None:
        # Django would otherwise save an object to the database that it was read from.
        return router.db_for_write(model) if _from_replica(hints) else None

    def allow_relation(self, obj1: Model, obj2: Model, **hints: Any) -> bool | None:
        return {obj1._state.db, obj2._state.db} <= {_primary(), *conf.get().replicas} or None

    def allow_migrate(self, db: str, app_label: str, **hints: Any) -> bool | None:
        return False if db in conf.get().replicas and db != _primary() else None


def _from_replica(hints: dict[str, Any]) -> bool:
    instance = hints.get("instance")
    return instance is not None and instance._state.db in conf.get().replicas


def _primary() -> str:
    from ..store.replication import primary_alias

    return primary_alias()
