"""The worker's side of its running handlers' controls: their progress, and telling them to stop."""

from collections.abc import Callable, Collection, Iterable
from math import inf
from time import monotonic

from ..._core import conf
from ...outbox.control import Progress
from ...store import Database
from ...store.queue import cancellations, endings
from ..processes.shutdown import Shutdown
from .claiming.work import Work

#: Progress is written this often at most, in one statement for all of a worker's events.
PROGRESS_EVERY = 0.5


class Controls:
    def __init__(self, db: Database, shutdown: Shutdown, wake: Callable[[], None]) -> None:
        self._db, self._shutdown, self._wake = db, shutdown, wake
        #: All the work whose outcome is not stored yet. Other threads add to it too, so only copies are iterated.
        self.in_hand: set[Work] = set()
        #: Handlers' threads add to it, and the loop takes from it. Each operation is atomic.
        self._reports: dict[Work, Progress] = {}
        self._write_at = self._ask_at = 0.0

    def add(self, batch: Iterable[Work]) -> None:
        report = self._report
        for work in batch:
            work.on_progress, work.shutdown = report, self._shutdown
            self.in_hand.add(work)

    def step(self, *, polls: bool) -> float:
        """Return the seconds until it needs another. A worker that `polls` hears of cancellations that way."""
        now = monotonic()
        if now >= self._shutdown.interrupt_at:
            for work in self.in_hand.copy():
                if not work.interrupted:
                    work.interrupted = True
                    _interrupt(work)
        if self._reports and now >= self._write_at:
            self._write_at = now + PROGRESS_EVERY
            self._write()
        if self.in_hand and not polls and now >= self._ask_at:
            self._ask_at = now + conf.get().poll_interval.total_seconds()
            self.cancel(cancellations.review(self._db)[0])
        return self._write_at - now if self._write_at > now or self._reports else inf

    def cancel(self, ids: Collection[int]) -> None:
        """Take in the ids of all the running events that are to stop."""
        for work in self.in_hand.copy() if ids else ():
            if not work.cancelled and any(claim.id in ids for claim in work.claims):
                work.cancelled = True
                _interrupt(work)

    def _report(self, work: Work, progress: Progress) -> None:
        """Called on the handler's thread. Whatever this leaves out is still stored with the outcome."""
        if not self._db.is_upset_by_writers():
            first, self._reports[work] = not self._reports, progress
            if first and monotonic() >= self._write_at:
                self._wake()

    def _write(self) -> None:
        taken = {work: self._reports.pop(work) for work in list(self._reports)}
        if ours := [work for work in taken if work in self.in_hand]:
            kept = [endings.Kept(progress=taken[work]) for work in ours]
            written = endings.store_progress(self._db, [work.claim for work in ours], kept)
            for work in ours:
                if work.claim.id not in written:
                    self._reports.setdefault(work, taken[work])


def _interrupt(work: Work) -> None:
    if interrupt := work.interrupt:
        interrupt()
