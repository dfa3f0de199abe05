"""Rescuing the events of a worker that died or lost its lease."""

import logging
from datetime import timedelta
from functools import partial

from ..._core import conf, tracebacks
from ...store import Database, fleet
from ...store.batching import BATCH
from ...store.queue import leases
from ...store.queue.leases import Failure
from ..errors import HandlerStopped
from ..processes import background, heartbeat
from ..worker import attempt, outcomes

logger = logging.getLogger(__name__)

_LOST = "its worker died or lost its lease"
_STOPPED = "the scheduler was stopped, and it was still running when --grace ran out"


def rescue_expired(db: Database) -> None:
    if not leases.any_expired(db):
        return
    # A node that has just started cannot know of an outage, but the server knows when it came back.
    up_since, now = db.up_since(), db.now()
    if up_since is None or not up_since <= now < up_since + conf.get().worker_lease:
        _rescue(db, worker=None)


def rescue_worker(db: Database, node_id: str, *, stopped: bool) -> None:
    """Clear up after a worker that is known to have ended, without waiting for its leases to run out."""
    db.evict(node_id)
    _rescue(db, worker=node_id, stopped=stopped)
    fleet.leave(db, node_id)


def evict_silent(db: Database) -> None:
    """End the transactions of nodes that have been silent for a whole lease: they may hold locks for ever."""
    for node_id in fleet.silent_nodes(db, conf.get().worker_lease - heartbeat.lifetime()):
        db.evict(node_id)
        fleet.leave(db, node_id)


def _rescue(db: Database, worker: str | None, *, stopped: bool = False) -> None:
    why = _STOPPED if stopped else _LOST
    described = tracebacks.describe(HandlerStopped(why))
    while True:
        with db.engine_transaction():
            spared = () if worker else fleet.unrenewed(db, conf.get().worker_lease)
            if not (lost := leases.lock_lost(db, worker, spared, BATCH)):
                return
            # Any of the events that shared a process may have killed it, so they get their attempts back. Two kinds do
            # not: one that may run at most once, and one that ran in its own process when the whole node went. (If
            # only its worker died, it was a bystander: a worker records the crash of a subprocess itself.)
            failures = [
                Failure(claim, described, None if claim.attempt >= limit else timedelta(0), bool(claim.alone))
                for claim, limit in lost
                if limit == 1 or (claim.alone and worker is None)
            ]
            blamed = {failure.claim.id for failure in failures}
            if bystanders := [claim for claim, _ in lost if claim.id not in blamed]:
                leases.refund(db, bystanders, why, suspect=not stopped)
            states = leases.fail(db, failures) if failures else {}
            db.wake("events")
        if bystanders:
            logger.warning("Rescued %d event(s), which will run again: for each, %s", len(bystanders), why)
        for failure in (each for each in failures if states[each.claim.id] != "cancelled"):
            background.send(partial(_report, db, failure, why))


def _report(db: Database, failure: Failure, why: str) -> None:
    event = attempt.event_of(db, failure.claim)
    event._error = HandlerStopped(why)
    outcomes.log_failure(event, failure, event._error)
    outcomes.announce_failure(event, failure)
