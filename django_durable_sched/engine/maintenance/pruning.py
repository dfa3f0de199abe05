"""Deleting the history that is older than `KEEP_FINISHED` or `KEEP_DEAD`."""

from collections.abc import Iterator

from ... import conf
from ...store import Database, notifications, pruning


def prune(db: Database) -> Iterator[int]:
    """Yields the size of each small batch."""
    settings, now = conf.get(), db.now()
    finished_before, dead_before = now - settings.keep_finished, now - settings.keep_dead
    before = dict.fromkeys(("done", "cancelled", "missed", "skipped"), finished_before) | {"dead": dead_before}
    for state, oldest in pruning.oldest_finished(db, list(before)).items():
        if oldest < before[state]:
            yield from pruning.prune_events(db, state, before[state], now)
    yield from pruning.prune_jobs(db, finished_before)
    yield from notifications.prune(db, finished_before, dead_before)
