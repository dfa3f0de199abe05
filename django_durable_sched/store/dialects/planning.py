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
        if connection.Database.__name__ == "psycopg":  # psycopg2 prepares nothing
            connection.settings_dict["OPTIONS"] = {**options, "server_side_binding": True, "prepare_threshold": None}

    def reuse_plans(self, wanted: bool) -> None:
        """Call it before each round of statements."""
        driver = self._connection.connection
        if not hasattr(driver, "prepare_threshold"):
            return
        driver.prepare_threshold = None
        if wanted and driver is not self._driver:
            self._pooled, self._driver = self._server.capacity().pooled, driver
        if wanted and not self._pooled:
            if monotonic() > self._planned_at + _PLANS_LAST:
                with self._connection.wrap_database_errors:
                    drivers.run_bare(driver, "DISCARD PLANS; SET plan_cache_mode = force_generic_plan")
                self._planned_at = monotonic()
            driver.prepare_threshold = 1
