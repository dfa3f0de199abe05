"""Storing outcomes in batches, without waiting for a row that the site holds."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic

from django.db import OperationalError

from ...store import Database
from ...store.batching import sized_batches
from ...store.queue import leases
from ...store.tables import EVENT
from ..processes import background
from ..processes.sessions import Sessions
from ..processes.thread_pool import ThreadPool
from .claiming.lane import Work
from .outcomes import DONE, Outcome

logger = logging.getLogger(__name__)

#: With the seconds that it took.
Ended = tuple[Work, Outcome, float]
#: How often to look whether held rows are free again.
RETRY_AFTER = 0.1
_LARGE = 200


class Writer:
    """An outcome stays here until it is stored, through an outage too. `on_stored` is then given it."""

    def __init__(self, db: Database, on_stored: Callable[[Sequence[Ended]], None], wake: Callable[[], None]) -> None:
        self._db, self._on_stored = db, on_stored
        self._waiting: dict[str, list[Ended]] = {kind: [] for kind in ("nothing", "done", "failed", "unstarted")}
        #: Those whose rows someone holds.
        self.blocked: list[Ended] = []
        self._retry_at, self._put_off = 0.0, False
        self._wake, self._thread = wake, ThreadPool("writer", self._write_aside, 1)
        #: What the thread has finished with, and whether it was stored.
        self._written: deque[tuple[list[Ended], bool]] = deque()

    def add(self, ended: Ended) -> None:
        self._waiting[ended[1].kind].append(ended)

    def close(self) -> None:
        self._thread.close(timeout=1)

    def flush(self, *, hurried: bool = False) -> None:
        """If the loop is `hurried`, it has more to claim at once."""
        self._hand_over(1 if hurried else _LARGE)
        # The thread may be about to come free, and then it wakes the loop. A few outcomes wait for that, but only once.
        self._put_off = (
            hurried and not self._put_off and 0 < len(self._waiting["done"]) < _LARGE and len(self._thread) > 0
        )
        if self.blocked and monotonic() >= self._retry_at:
            free, self.blocked = self._split(self.blocked)
            for ended in free:
                self.add(ended)
        for kind, waiting in self._waiting.items():
            while waiting and not (kind == "done" and self._put_off):
                batch = _fitting(waiting)
                try:
                    write(self._db, batch, wait=False)
                except OperationalError as error:
                    if not self._db.gave_up_on_a_lock(error):
                        raise
                    free, held = self._split(batch)
                    # If none is held, it was another lock, such as one that a trigger of the site's takes.
                    waiting[: len(batch)] = free if held else []
                    self.blocked += held or batch
                else:
                    del waiting[: len(batch)]
                    self._on_stored(batch)

    def _hand_over(self, least: int) -> None:
        """A batch goes to a second connection, so that the database works on it and the next claim at once."""
        if len(self._waiting["done"]) >= least and not len(self._thread) and all(ok for _, ok in self._written.copy()):
            self._thread.submit([batch := _fitting(self._waiting["done"])])
            del self._waiting["done"][: len(batch)]
        while self._written:
            batch, stored = self._written.popleft()
            if stored:
                self._on_stored(batch)
            else:
                self._waiting["done"] += batch

    def _write_aside(self, batch: list[Ended], sessions: Sessions) -> None:
        stored = False
        # Whatever goes wrong, the loop tries for itself, and deals with it. So its connection needs no check.
        self._db.connection.health_check_done = True
        with suppress(Exception), background.diverted(), sessions:
            write(self._db, batch, wait=False)
            stored = True
        self._written.append((batch, stored))
        self._wake()

    def _split(self, batch: list[Ended]) -> tuple[list[Ended], list[Ended]]:
        """Those whose rows are free, and those whose rows are held."""
        held = self._db.held_by_others(EVENT, [claim.id for work, _, _ in batch for claim in work.claims])
        self._retry_at = monotonic() + RETRY_AFTER
        parts: tuple[list[Ended], list[Ended]] = [], []
        for each in batch:
            parts[any(claim.id in held for claim in each[0].claims)].append(each)
        return parts


def _fitting(waiting: list[Ended]) -> list[Ended]:
    """As many of the first as one statement may carry: an error is up to 16 KiB, and a result up to 1 MiB."""
    return waiting[:] if all(outcome is DONE for _, outcome, _ in waiting) else next(sized_batches(waiting, _length))


def _length(ended: Ended) -> int:
    _, (_, failure, _, kept), _ = ended
    kept = failure.kept if failure else kept
    texts = (failure and failure.error and failure.error["traceback"], kept and kept.result, kept and kept.output)
    return sum(len(text) for text in texts if text)


def write(db: Database, batch: Sequence[Ended], *, wait: bool) -> None:
    """Store outcomes of one kind."""
    claims, kind = [claim for work, _, _ in batch for claim in work.claims], batch[0][1].kind
    seconds = [each for _, _, each in batch]
    if kind == "unstarted":
        leases.hand_back(db, claims, wait=wait)
    elif kind == "done":
        if late := len(claims) - leases.acknowledge(
            db, claims, [outcome.kept for _, outcome, _ in batch], seconds, wait=wait
        ):
            logger.warning("%d event(s) finished after losing their lease, and may run again", late)
        logger.debug("Finished %d event(s)", len(claims))
    elif kind == "failed":
        failures = [outcome.failure for _, outcome, _ in batch if outcome.failure]
        if late := len(failures) - len(leases.fail(db, failures, seconds, wait=wait)):
            logger.warning("%d event(s) failed after losing their lease, so that failure is not stored", late)
