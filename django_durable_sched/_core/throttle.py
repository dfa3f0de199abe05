"""Keeping a message that repeats from flooding the log."""

from collections.abc import Hashable
from math import inf
from time import monotonic


class Throttle:
    def __init__(self, seconds: float = 60) -> None:
        self._seconds = seconds
        self._allowed_at: dict[Hashable, float] = {}

    def allows(self, what: Hashable = None) -> bool:
        """True at most once in each interval, for each `what`."""
        if due := monotonic() > self._allowed_at.get(what, -inf) + self._seconds:
            self._allowed_at[what] = monotonic()
        return due
