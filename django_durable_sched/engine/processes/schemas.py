"""django-tenants keeps the schema on Django's connection and not in the session, so closing that does not reset it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings

from ...outbox._event import Event, running

# Which quotes django-tenants puts around a schema's name depends on its version.
_SET_PATH = ("SET search_path = '", 'SET search_path = "')


class Schemas:
    """Remembers which schema each handler on one thread has chosen. Async handlers take turns there."""

    def __init__(self, connection: Any, *, shared: bool) -> None:
        self._connection, self._set_tenant = connection, connection.set_tenant
        self._default = self._current = (connection.tenant, True)
        self.chosen: dict[Event | None, tuple[Any, bool]] = {}
        self._in_default = self._going = False
        self._class = type(connection)
        connection.set_tenant = self._choose
        if shared:
            # Code reads these before it makes any statement: for a cache key, a file's path, or `CURRENT_TENANT`.
            names = {name: self._following(name) for name in ("schema_name", "tenant")}
            connection.__class__ = type(self._class.__name__, (self._class,), names)

    def close(self) -> None:
        del self._connection.set_tenant
        self._connection.__class__ = self._class

    @property
    def hide_our_tables(self) -> bool:
        return not self._connection.include_public_schema

    def restore(self) -> None:
        """Before a statement, go to the schema of the handler that makes it."""
        if not self._in_default:
            self._go_to(self.chosen.get(running.get(), self._default))

    def forget(self, event: Event | None) -> None:
        """Forget one handler's choice, and any that was made outside a handler."""
        for whose in (event, None):
            self.chosen.pop(whose, None)
        self._go_to(self._default)

    @contextmanager
    def default(self) -> Iterator[None]:
        before, self._in_default = self._current, True
        self._go_to(self._default)
        try:
            yield
        finally:
            self._in_default = False
            self._go_to(before)

    def is_its_own(self, sql: object) -> bool:
        """Whether a statement is django-tenants' choice of schema, which it makes again for the next handler."""
        return isinstance(sql, str) and sql.startswith(_SET_PATH) and self._sets_it()

    def _sets_it(self) -> bool:
        """Unless it is told to limit such calls, it sets the path before every statement, whoever set it last."""
        return bool(getattr(self._connection, "_setting_search_path", False)) or not getattr(
            settings, "TENANT_LIMIT_SET_CALLS", False
        )

    def _following(self, name: str) -> property:
        def read(connection: Any) -> Any:
            if connection is self._connection and not self._going:
                self.restore()
            return vars(connection)[name]

        return property(read, lambda connection, value: vars(connection).__setitem__(name, value))

    def _choose(self, tenant: Any, include_public: bool = True) -> None:
        choice = self.chosen[running.get()] = (tenant, include_public)
        self._go_to(choice)

    def _go_to(self, choice: tuple[Any, bool]) -> None:
        if choice is not self._current:
            self._current, self._going = choice, True
            try:
                self._set_tenant(*choice)
            finally:
                self._going = False
