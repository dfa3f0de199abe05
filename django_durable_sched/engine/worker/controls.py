"""The worker's side of its running handlers' controls: their progress, and requests to cancel them."""

from collections.abc import Callable, Collection
from math import inf
from time import monotonic

from ..._core import conf
from ...outbox.control import Progress
from ...store import Database
from ...store.queue import cancellations, leases
from .claiming.lane import Work

#: Progress is written this often at most, in one statement for all of a worker's events.
PROGRESS_EVERY = 0.5


class Controls:
    def __init__(self, db: Database, leased: set[Work], wake: Callable[[], None]) -> None:
        self._db, self._leased, self._wake = db, leased, wake
        #: Handlers' threads add to it, and the loop takes from it. Each operation is atomic.
        self._reports: dict[Work, Progress] = {}
        self._write_at = self._ask_at = 0.0

    def report(self, work: Work, progress: Progress) -> None:
        """Called on the handler's thread. Whatever this leaves out is still stored with the outcome."""
        if not self._db.is_upset_by_writers():
            first, self._reports[work] = not self._reports, progress
            if first and monotonic() >= self._write_at:
                self._wake()

    def step(self) -> None:
        now = monotonic()
        if self._reports and now >= self._write_at:
            self._write_at = now + PROGRESS_EVERY
            self._write()
        # A look brings the requests along, but there is none while every thread is busy.
        if self._leased and now >= self._ask_at:
            self.cancel(cancellations.review(self._db)[0])

    def cancel(self, ids: Collection[int]) -> None:
        """Take in the ids of all the running events that are to stop."""
        self._ask_at = monotonic() + 0.75 * conf.get().poll_interval.total_seconds()
        for work in self._leased.copy() if ids else ():
            if not work.cancelled and any(claim.id in ids for claim in work.claims):
                work.cancelled = True
                if interrupt := work.interrupt:
                    interrupt()

    def longest_sleep(self) -> float:
        left = self._write_at - monotonic()
        return left if left > 0 or self._reports else inf

    def _write(self) -> None:
        taken = {work: self._reports.pop(work) for work in list(self._reports)}
        if ours := [work for work in taken if work in self._leased]:
            kept = [leases.Kept(progress=taken[work]) for work in ours]
            written = leases.store_progress(self._db, [work.claim for work in ours], kept)
            for work in ours:
                if work.claim.id not in written:
                    self._reports.setdefault(work, taken[work])
