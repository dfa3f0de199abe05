"""The receipt for the response to a request that wrote: a new one, merged with what the old one still waits for."""

import logging
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from django.db import Error

from ..store import database, replication
from ._proof import holds
from ._receipt import WriteReceipt
from ._servers import open_events, standing
from ._take import rolled_back, take
from ._visit import Visit

logger = logging.getLogger("django_durable_sched.consistency")

#: How long a browser keeps a receipt. Later receipts go on reporting a lost write or a dead event for as long.
LIFETIME = timedelta(minutes=15)


def renewed(visit: Visit) -> WriteReceipt:
    try:
        carried = _still_open(visit.incoming)
        lost = {event.uid for event in rolled_back(visit.events)}
        # Taken last, so that its position covers the handlers of the events that were just found done.
        return take([event for event in visit.events if event.uid not in lost]).merge(carried, *visit.taken)
    except Error:
        logger.exception("No receipt could be taken, so this client reads from the primary for a while.")
    # Without a position no replica qualifies. Nor can the events be checked, so each of them is waited for.
    ids = tuple(sorted({event.pk for event in visit.events}))
    unplaced = WriteReceipt(outbox_seq=max(ids, default=0), event_ids=ids)
    known = visit.incoming.merge(*visit.taken, unplaced)
    now = max(filter(None, [known.written_at, datetime.now(timezone.utc)]))
    return known.merge(WriteReceipt(written_at=now + timedelta(microseconds=1)))


def _still_open(receipt: WriteReceipt) -> WriteReceipt:
    """Drop what has finished, or a busy client's token would keep growing, and a dead event would fail every fence."""
    if not (receipt._has_events or receipt._earlier):
        return receipt
    db = database()
    with replication.contained(db.alias):
        long_ago = db.now() - LIFETIME
    if receipt._doubted_at is None or receipt._doubted_at < long_ago:
        receipt = replace(receipt, _earlier=None, _rolled_back=(), _doubted_at=None)
    elif receipt._earlier and holds(standing(replication.primary_alias()), receipt._earlier):
        receipt = replace(receipt, _earlier=None)
    named = open_events(replace(receipt, _span=None), db.alias)
    ids = {event.id for event in named if event.finished_at is None or event.finished_at >= long_ago}
    span = receipt._span
    if span:
        with replication.contained(db.alias):
            span = replication.open_span(db, span, long_ago)
    return replace(receipt, event_ids=tuple(sorted(ids.union(receipt._rolled_back))), _span=span)
