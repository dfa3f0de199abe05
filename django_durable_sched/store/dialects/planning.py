"""Prepared statements for a worker's own connection. PostgreSQL takes longer to plan a small claim than to run it."""

from time import monotonic
from typing import Any

from . import drivers
from .server import Server

# A plan that was made for an empty table would read the whole of a full one, so none is kept for longer than this.
_PLANS_LAST = 0.25


class Planning:
    """Give it a connection that is not yet open, and that only our own statements use."""

    def __init__(self, server: Server, connection: Any) -> None:
        self._server, self._connection = server, connection
        self._driver: Any = None
        self._pooled, self._planned_at = True, 0.0
        options = connection.settings_dict["OPTIONS"]
        self._sites_threshold = options.get("prepare_threshold") if options.get("server_side_binding") else None
        if connection.Database.__name__ == "psycopg":  # psycopg2 prepares nothing
            ours = {"server_side_binding": True, "prepare_threshold": self._sites_threshold}
            connection.settings_dict["OPTIONS"] = options | ours

    def reuse_plans(self, wanted: bool) -> None:
        """Call it before each round of statements."""
        driver = self._connection.connection
        if not hasattr(driver, "prepare_threshold"):
            return
        if wanted and driver is not self._driver:
            self._pooled, self._driver, self._planned_at = self._server.capacity().pooled, driver, 0
        if self._pooled or driver is not self._driver:
            return
        if wanted and monotonic() > self._planned_at + _PLANS_LAST:
            self._replan("SET plan_cache_mode = force_generic_plan")
            driver.prepare_threshold, self._planned_at = 1, monotonic()
        elif self._planned_at and not wanted:
            self._replan("RESET plan_cache_mode")
            driver.prepare_threshold, self._planned_at = self._sites_threshold, 0

    def _replan(self, statement: str) -> None:
        with self._connection.wrap_database_errors:
            drivers.run_bare(self._driver, f"DISCARD PLANS; {statement}")
