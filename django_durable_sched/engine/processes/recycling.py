"""When a worker process has done enough, and is to be replaced."""

import sys
from typing import NamedTuple


class Recycling(NamedTuple):
    max_memory: int | None = None
    max_events: int | None = None

    def room(self, started: int) -> int:
        """How many more events the process may claim."""
        return sys.maxsize if self.max_events is None else self.max_events - started

    def reason(self, finished: int) -> str | None:
        """Why the process is to end now. It runs one event at least, so that a limit that is too low stops no work."""
        if self.max_events and finished >= self.max_events:
            return f"has run {finished:,} events, which is --max-events"
        if self.max_memory and finished and (used := _peak_megabytes()) > self.max_memory:
            return f"has used {used:,.0f} MB, which is past --max-memory"
        return None


NO_RECYCLING = Recycling()


def _peak_megabytes() -> float:
    import resource  # Windows has none, and the command refuses the option there

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
