"""One thread, with one connection, that polls for new notifications for every open stream of this process."""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from django.db import connections, reset_queries
from django.db.models import Count, Max, Sum

from .._present import paging
from .._present.lookups import batches
from ..models import ParkedNotification
from ..notifications import all_pending

logger = logging.getLogger("django_durable_sched.api")

#: The most notifications that a stream is given at once. Large ones come in fewer.
BATCH = 500
INTERVAL = 0.5

_Fingerprint = tuple[int, ...]

_lock = threading.Lock()
_watches: set["Watch"] = set()
_running = False


class Watch:
    """What one stream has been sent. Only the watcher's thread uses `sent` and `seen`."""

    def __init__(self, recipient: str, sent: set[int]) -> None:
        self.recipient = recipient
        self.sent = sent
        #: The inbox's fingerprint when this stream was last up to date.
        self.seen: _Fingerprint | None = None
        #: False from one delivery until the stream asks again, so that nothing piles up for a client that is stuck.
        self.ready = True
        self._loop = asyncio.get_running_loop()
        self._deliveries: asyncio.Queue[list[ParkedNotification]] = asyncio.Queue()
        self._holding = False

    async def news(self, timeout: float) -> list[ParkedNotification]:
        """The next notifications, or none if `timeout` seconds pass first."""
        if self._holding:
            self._holding, self.ready = False, True
        try:
            rows = await asyncio.wait_for(self._deliveries.get(), timeout)
        except asyncio.TimeoutError:
            return []
        self._holding = True
        return rows

    def deliver(self, rows: list[ParkedNotification]) -> None:
        self.ready = False
        with suppress(RuntimeError):  # the server has stopped, and closed its loop
            self._loop.call_soon_threadsafe(self._deliveries.put_nowait, rows)


@contextmanager
def watching(recipient: str, sent: set[int]) -> Iterator[Watch]:
    """Watch for the recipient's parked notifications, other than those with an id in `sent`."""
    global _running
    watch = Watch(recipient, sent)
    with _lock:
        if not _running:
            threading.Thread(target=_run, name="durable-sched-inbox", daemon=True).start()
            _running = True
        _watches.add(watch)
    try:
        yield watch
    finally:
        with _lock:
            _watches.discard(watch)


def _run() -> None:
    failing = False
    while watches := _open_watches():
        try:
            _poll([watch for watch in watches if watch.ready])
            failing = False
        except Exception:
            if not failing:
                logger.exception("The inbox streams cannot read the database. They stay open, and will catch up.")
            failing = True
            connections.close_all()
        reset_queries()
        time.sleep(INTERVAL)
    connections.close_all()


def _open_watches() -> list[Watch]:
    """With none left the thread ends. That is decided under the lock, so that a stream opening now starts another."""
    global _running
    with _lock:
        _running = bool(_watches)
        return list(_watches)


def _poll(watches: Sequence[Watch]) -> None:
    for batch in batches(watches):
        fingerprints = _fingerprints({watch.recipient for watch in batch})
        for watch in batch:
            if (fingerprint := fingerprints.get(watch.recipient)) is None:
                watch.sent, watch.seen = set(), None
            elif fingerprint != watch.seen:
                _catch_up(watch, fingerprint)


def _fingerprints(recipients: set[str]) -> dict[str, _Fingerprint]:
    # The highest id alone would miss a row that commits after one with a higher id.
    inboxes = all_pending().filter(recipient__in=recipients).values_list("recipient")
    return {row[0]: row[1:] for row in inboxes.annotate(Count("id"), Max("id"), Sum("id"))}


def _catch_up(watch: Watch, fingerprint: _Fingerprint) -> None:
    parked = set(all_pending().filter(recipient=watch.recipient).values_list("id", flat=True))
    unsent = sorted(parked - watch.sent)
    rows, _ = paging.page(all_pending().filter(id__in=unsent[:BATCH]).order_by("id"), BATCH)
    watch.sent = (watch.sent & parked) | {row.pk for row in rows}
    watch.seen = fingerprint if len(unsent) == len(rows) else None
    if rows:
        watch.deliver(rows)
