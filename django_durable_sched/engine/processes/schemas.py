"""django-tenants keeps the schema on Django's connection and not in the session, so closing that does not reset it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...outbox._event import Event, running


class Schemas:
    """Remembers which schema each handler on one thread has chosen. Async handlers take turns there."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._set_tenant = connection, connection.set_tenant
        self._default = self._current = (connection.tenant, True)
        self.chosen: dict[Event | None, tuple[Any, bool]] = {}
        connection.set_tenant = self._choose

    def close(self) -> None:
        del self._connection.set_tenant

    @property
    def hide_our_tables(self) -> bool:
        return not self._connection.include_public_schema

    def restore(self) -> None:
        """Before a statement, go to the schema of the handler that makes it."""
        self._go_to(self.chosen.get(running.get(), self._default))

    def forget(self, event: Event | None) -> None:
        """Forget one handler's choice, and any that was made outside a handler."""
        for whose in (event, None):
            self.chosen.pop(whose, None)
        self._go_to(self._default)

    @contextmanager
    def default(self) -> Iterator[None]:
        before = self._current
        self._go_to(self._default)
        try:
            yield
        finally:
            self._go_to(before)

    def _choose(self, tenant: Any, include_public: bool = True) -> None:
        choice = self.chosen[running.get()] = (tenant, include_public)
        self._go_to(choice)

    def _go_to(self, choice: tuple[Any, bool]) -> None:
        if choice is not self._current:
            self._current = choice
            self._set_tenant(*choice)
