"""Taking a receipt."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from django.db import Error
from django.db.transaction import TransactionManagementError

from .._core import conf, validate
from ..exceptions import InvalidInput, SchedError
from ..models import OutboxEvent
from ..store import database, replication
from . import _schema, _visit
from ._receipt import WriteReceipt

logger = logging.getLogger("django_durable_sched.consistency")


class NotCommitted(SchedError, TransactionManagementError):
    """A receipt was asked for inside a transaction."""


def receipt(*events: OutboxEvent) -> WriteReceipt:
    """A receipt for everything committed so far, and for the handlers of these events.

    If the database fails, the receipt is empty: the write has succeeded, and must not be reported as an error.
    """
    check_events(events)
    for alias in (replication.primary_alias(), database().alias):
        if replication.in_transaction(alias):
            raise NotCommitted(
                f"A transaction is open on database {alias!r}, so a receipt would lie before its commit. Take it "
                "after the atomic block or in transaction.on_commit(). In a view, use consistency.hand_back()."
            )
    try:
        taken = take(events, rolled_back(events))
    except Error:
        logger.exception("No receipt could be taken, so the next read may not show this write.")
        taken = WriteReceipt.empty()
    if visit := _visit.current.get():
        visit.note_write()
        visit.taken.append(taken)
        if not taken:
            visit.events.extend(events)
    return taken


def hand_back(*events: OutboxEvent) -> None:
    """Have the response to this request carry a receipt, with these events in it if they commit.

    It runs no query, so it works inside a transaction and in an async view. Outside a request it does nothing.
    """
    check_events(events)
    if visit := _visit.current.get():
        visit.note_write()
        visit.events.extend(events)


def take(events: Sequence[OutboxEvent] = (), lost: Sequence[OutboxEvent] = ()) -> WriteReceipt:
    primary = replication.primary_alias()
    checksum = _schema.checksum(primary)
    position, now = replication.committed_position(primary)
    ids = tuple(sorted({event.pk for event in events}))
    taken = WriteReceipt(outbox_seq=max(ids, default=0), event_ids=ids, schema_checksum=checksum, written_at=now)
    if position:
        lsn = replication.format_lsn(position.lsn)
        taken = replace(taken, source_lsn=lsn, _cluster=position.cluster, _timeline=position.timeline)
    if lost:
        taken = replace(taken, _rolled_back=tuple(sorted({event.pk for event in lost})), _doubted_at=now)
    return taken


def rolled_back(events: Sequence[OutboxEvent]) -> list[OutboxEvent]:
    """Those of the events that have no row and are too young to have been pruned.

    It must be decided now: a fence has only an event's id, and cannot tell a rollback from pruning.
    """
    if not events:
        return []
    db = database()
    with replication.contained(db.alias):
        stored = replication.stored_uids(db, [event.pk for event in events])
        missing = [event for event in events if event.uid not in stored]
        prunable = db.now() - conf.get().keep_finished if missing else None
    return [event for event in missing if prunable and event.created_at > prunable]


def check_events(events: Sequence[object]) -> None:
    for event in events:
        if not isinstance(event, OutboxEvent) or event.pk is None:
            raise InvalidInput(
                f"events must be what outbox.publish() returned, one to an argument, not {validate.show(event)}.",
                "events",
            )
