"""Simulated time. Outside a simulation the database's clock decides: see `store.Database.now`."""

from datetime import datetime

_simulated: datetime | None = None


def simulated() -> datetime | None:
    """The instant at which a simulation holds the clock, or None."""
    return _simulated


def hold_at(moment: datetime | None) -> None:
    global _simulated
    _simulated = moment
