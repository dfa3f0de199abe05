"""Prepared statements for a worker's own connection. PostgreSQL takes longer to plan a small claim than to run it."""

from time import monotonic
from typing import Any

from . import drivers
from .server import Server

# A plan that was made for an empty table would read the whole of a full one, so none is kept for longer than this.
_PLANS_LAST = 0.25


class Planning:
    """Give it a connection that only our own statements use, once the site's receivers have set it up."""

    def __init__(self, server: Server, connection: Any) -> None:
        self._server, self._connection = server, connection
        self._driver: Any = None
        self._as_opened: tuple[object, object] = None, None
        self._pooled, self._planned_at = True, 0.0

    def reuse_plans(self, wanted: bool) -> None:
        """Call it before each round of statements."""
        driver = self._connection.connection
        if not hasattr(driver, "prepare_threshold"):  # psycopg2 prepares nothing
            return
        if wanted and driver is not self._driver:
            self._pooled, self._driver, self._planned_at = self._server.capacity().pooled, driver, 0
            self._as_opened = driver.cursor_factory, driver.prepare_threshold
        if self._pooled or driver is not self._driver:
            return
        if wanted and monotonic() > self._planned_at + _PLANS_LAST:
            from django.db.backends.postgresql.base import ServerBindingCursor

            self._replan("SET plan_cache_mode = force_generic_plan")
            self._connection.features.uses_server_side_binding = True  # it only makes the ORM add casts
            driver.cursor_factory, driver.prepare_threshold, self._planned_at = ServerBindingCursor, 1, monotonic()
        elif self._planned_at and not wanted:
            self._replan("RESET plan_cache_mode")
            (driver.cursor_factory, driver.prepare_threshold), self._planned_at = self._as_opened, 0

    def _replan(self, statement: str) -> None:
        with self._connection.wrap_database_errors:
            drivers.run_bare(self._driver, f"DISCARD PLANS; {statement}")
