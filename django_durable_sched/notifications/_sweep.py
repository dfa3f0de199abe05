"""The sweep: drop the notifications of recipients that no longer exist, and see that all others are offered.

A notification that is too old is dropped only once a route has declined it: see `_deliver.attempt`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from .._core import registry
from .._core.registry import Guard
from ..store import Database
from ..store.batching import BATCH
from ..store.notifications import offers, parking
from ..store.notifications.offers import Recipient
from ..store.tables import NOTIFICATION
from ._ask import ask_gone
from ._deliver import GONE
from ._operate import log_drops
from ._recipients import split

SWEEP_EVERY = timedelta(minutes=15)


def sweep(db: Database, guard: Guard, *, starting: bool) -> Iterator[None]:
    """Go through the recipients a page at a time, yielding after each. `starting` also ends every backoff."""
    after = ""
    unchecked: set[str] = set()
    while page := offers.waiting(db, after):
        gone = _find_gone(page, unchecked, guard)
        _drop(db, gone, max(waiting.last_id for waiting in page))
        _offer(db, [waiting for waiting in page if waiting.recipient not in gone], starting)
        after = page[-1].recipient
        yield
    if after:
        offers.forget_expired(db)


def _find_gone(page: Sequence[Recipient], unchecked: set[str], guard: Guard) -> set[str]:
    """A kind whose check fails is added to `unchecked`, so that the failure is logged once in a sweep."""
    groups = defaultdict(list)
    for waiting in page:
        groups[waiting.recipient.partition(":")[0]].append(waiting.recipient)
    gone: set[str] = set()
    for kind in groups.keys() - unchecked:
        if (missing := ask_gone(groups[kind], guard)) is None:
            unchecked.add(kind)
        gone.update(missing or ())
    return gone


def _drop(db: Database, recipients: set[str], last_id: int) -> None:
    # A row that came after the check may be for a new recipient with the same address.
    theirs = parking.all_parked(db).filter(recipient__in=recipients, id__lte=last_id)
    while ids := list(theirs.values_list("id", flat=True)[:BATCH]):
        with db.engine_transaction():
            dropped = parking.finish(db, set(ids) - db.held_by_others(NOTIFICATION, ids), "dropped", reason=GONE)
        if not dropped:
            return
        log_drops(dropped, GONE)


def _offer(db: Database, page: Sequence[Recipient], starting: bool) -> None:
    if not (routed := [waiting for waiting in page if split(waiting.recipient)[0] in registry.routes]):
        return
    now = db.now()
    # A recipient in backoff is retried at least as often as a sweep runs, so the fleet's many sweeps leave it to that.
    if late := [who for who, _, at, awaits_sweep in routed if awaits_sweep or at is None or (starting and at > now)]:
        offers.make_due(db, late)
