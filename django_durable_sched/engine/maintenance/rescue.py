"""Rescuing the events of a worker that died or lost its lease."""

import logging
from datetime import timedelta

from ... import conf
from ...outbox._event import Event
from ...store import Database, fleet, leases
from ...store.base import BATCH
from ..errors import HandlerStopped
from ..processes import heartbeat
from ..workers import attempt, outcomes

logger = logging.getLogger(__name__)

_LOST = "its worker died or lost its lease"


def rescue_expired(db: Database) -> None:
    if not leases.any_expired(db):
        return
    # A node that has just started cannot know of an outage, but the server knows when it came back.
    up_since, now = db.up_since(), db.now()
    if up_since is None or not up_since <= now < up_since + conf.get().worker_lease:
        _rescue(db, worker=None)


def rescue_worker(db: Database, node_id: str) -> None:
    """Clear up after a worker that is known to be dead, without waiting for its leases to run out."""
    db.evict(node_id)
    _rescue(db, worker=node_id)
    fleet.leave(db, node_id)


def evict_silent(db: Database) -> None:
    """End the transactions of nodes that have been silent for a whole lease: they may hold locks for ever."""
    for node_id in fleet.silent_nodes(db, conf.get().worker_lease - heartbeat.lifetime()):
        db.evict(node_id)
        fleet.leave(db, node_id)


def _rescue(db: Database, worker: str | None) -> None:
    while True:
        with db.engine_transaction():
            if not (lost := leases.lock_lost(db, worker, BATCH)):
                return
            # Any of the events that shared a process may have killed it, so they get their attempts back. Two kinds do
            # not: one that may run at most once, and one that ran in its own process when the whole node went. (If
            # only its worker died, it was a bystander: a worker records the crash of a subprocess itself.)
            blamed = {claim: limit for claim, limit in lost if limit == 1 or (claim.alone and worker is None)}
            if bystanders := [claim for claim, _ in lost if claim not in blamed]:
                leases.refund(db, bystanders, _LOST)
            failed = [_blame(db, claim, dead=claim.attempt >= limit) for claim, limit in blamed.items()]
            db.wake("events")
        logger.warning("Rescued %d event(s) from a worker that died or lost its lease", len(lost))
        for event, dead in failed:
            outcomes.announce_failure(event, dead=dead)


def _blame(db: Database, claim: leases.Claim, *, dead: bool) -> tuple[Event, bool]:
    event = attempt.event_of(db, claim)
    outcomes.record_failure(db, event, HandlerStopped(_LOST), None if dead else timedelta(0))
    return event, dead
