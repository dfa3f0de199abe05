"""Asking the site what a tenant's limit is. That is the site's code, so it runs on threads of its own."""

import logging
from collections import deque
from collections.abc import Callable
from math import inf
from time import monotonic

from ...._core.registry import Guard
from ...._core.throttle import Throttle
from ....outbox.usage import Share
from ...processes.guards import as_if_committing
from ...processes.sessions import Sessions
from ...processes.thread_pool import ThreadPool

logger = logging.getLogger(__name__)

#: An answer stands this long at least, and longer if there are so many tenants that asking would never end.
FRESH_FOR = 5.0
_MOST_CALLS_A_SECOND = 200
# A call that has taken this many seconds makes way for another, up to the second number of threads.
SLOW_AFTER = 0.1
_AT_ONCE, _MOST_THREADS = 2, 64


class Counts:
    """With no `wake`, the functions are called on the caller's thread."""

    def __init__(self, wake: Callable[[], None] | None) -> None:
        self._wake, self._threads = wake, ThreadPool("limit", self._serve)
        self._known: dict[Share, tuple[int, float]] = {}
        self._wanted: dict[Share, None] = {}
        self._asking: dict[Share, float] = {}
        self._answers: deque[tuple[Share, int]] = deque()
        self._errors = Throttle()

    @property
    def fresh_for(self) -> float:
        return max(FRESH_FOR, len(self._known) / _MOST_CALLS_A_SECOND)

    def expecting(self) -> bool:
        """Whether an answer is likely to come soon."""
        return bool(self._wanted) or any(monotonic() - since < FRESH_FOR for since in self._asking.values())

    def longest_sleep(self) -> float:
        """Until a call may have turned slow, and so make way for another."""
        return SLOW_AFTER if self.expecting() else inf

    def get(self, share: Share) -> int | None:
        """None: it is being asked for. An answer is asked for again, and used meanwhile, until it is twice too old."""
        limit, _ = share
        if not callable(limit.given.count):
            return limit.given.count
        if self._wake is None and share not in self._known:
            self._known[share] = self._ask(share, as_if_committing), monotonic()
        count, at = self._known.get(share, (0, -1e9))
        if self._wake and (age := monotonic() - at) > self.fresh_for:
            if share not in self._asking:
                self._wanted[share] = None
                self._start_calls()
            return count if count and age < 2 * self.fresh_for else None
        return count

    def collect(self) -> list[Share]:
        """Take in the answers that have come, and return whose they are."""
        answered = []
        while self._answers:
            share, count = self._answers.popleft()
            self._known.pop(share, None)  # so that the oldest answer is always first
            self._known[share] = count, monotonic()
            del self._asking[share]
            answered.append(share)
        while answered and monotonic() - self._known[oldest := next(iter(self._known))][1] > 2 * self.fresh_for:
            del self._known[oldest]
        self._start_calls()
        return answered

    def forget(self) -> None:
        self._known.clear()

    def close(self) -> None:
        self._threads.close(timeout=0)

    def _start_calls(self) -> None:
        while self._wanted and len(self._asking) < _MOST_THREADS:
            if sum(monotonic() - since < SLOW_AFTER for since in self._asking.values()) >= _AT_ONCE:
                return
            share = next(iter(self._wanted))
            del self._wanted[share]
            self._asking[share] = monotonic()
            self._threads.submit([share])

    def _serve(self, share: Share, sessions: Sessions) -> None:
        self._answers.append((share, self._ask(share, sessions.guard)))
        if self._wake:
            self._wake()

    def _ask(self, share: Share, guard: Guard) -> int:
        limit, tenant = share
        try:
            with guard():
                return limit.count_for(tenant)
        except (Exception, SystemExit):
            level = logging.ERROR if self._errors.allows() else logging.DEBUG
            logger.log(
                level, "The count of %s failed for tenant %r, whose events wait", limit.id, tenant, exc_info=True
            )
            return 0
