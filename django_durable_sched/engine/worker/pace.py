"""A worker's short cuts through a backlog of events that take less time to run than to claim."""

from collections.abc import Sequence
from time import monotonic

from ..._core import conf
from ...store.batching import BATCH
from .claiming.lane import Work
from .claiming.plan import BATCH_SECONDS, LEAST_CHARGE
from .executors.base import Executor

# Looks then take about a tenth of the time, and are never further apart than this many seconds.
_LOOK_SHARE, _LONGEST_BLIND = 0.1, 0.2


class Pace:
    def __init__(self) -> None:
        #: The last claim was of such events, and the work has lasted.
        self.brisk = False
        self._look_at = 0.0
        self._full: Executor | None = None

    def looked(self, since: float) -> None:
        now, longest = monotonic(), min(_LONGEST_BLIND, conf.get().poll_interval.total_seconds() / 2)
        self._look_at = now + min((now - since) / _LOOK_SHARE, longest)

    def may_skip_the_look(self) -> bool:
        return self.brisk and monotonic() < self._look_at

    def may_claim_ahead(self, executor: Executor) -> bool:
        """One claim could not hold all that its threads have time for, so the next is made while they work."""
        return executor is self._full and executor.load <= BATCH

    def slowed(self) -> None:
        """Its events did not start in time. If they hang, nothing else would show that they are no longer quick."""
        self.brisk, self._full = False, None

    def claimed(self, executor: Executor, batch: Sequence[Work]) -> None:
        if not batch:
            self._full = None
            return
        # A claim takes longer when the database is far away.
        moment = min(max((monotonic() - batch[0].claimed_at) / 4, LEAST_CHARGE), BATCH_SECONDS / 5)
        quick = all(lane.run_time is not None and lane.run_time < moment for lane in {work.lane for work in batch})
        self.brisk = quick and executor.order.fair
        self._full = executor if quick and len(batch) == BATCH else None
        if quick and len(batch) <= executor.size:
            # They end within moments of each other. Going on after the first would store and claim them one by one.
            executor.wait_until_empty(2 * moment)
