"""The chores of housekeeping. The supervisor, `--once` and a simulation each decide when to do them."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta

from .. import conf, registry, versions
from ..jobs import _declared
from ..models import Node
from ..outbox._event import Event
from ..store import Database, fleet, leases, notifications, pruning
from ..store.base import BATCH
from ..store.job_rows import Key
from . import attempt, node
from .errors import HandlerStopped

logger = logging.getLogger(__name__)

_LOST = "its worker died or lost its lease"


def rescue_expired(db: Database) -> None:
    if not leases.any_expired(db):
        return
    # A node that has just started cannot know of an outage, but the server knows when it came back.
    up_since, now = db.up_since(), db.now()
    if up_since is None or not up_since <= now < up_since + conf.get().worker_lease:
        _rescue(db, worker=None)


def bury(db: Database, node_id: str) -> None:
    """Clear up after a worker that is known to be dead, without waiting for its leases to run out."""
    db.evict(node_id)
    _rescue(db, worker=node_id)
    fleet.leave(db, node_id)


def evict_silent(db: Database) -> None:
    """End the transactions of nodes that have been silent for a whole lease: they may hold locks for ever."""
    for node_id in fleet.silent_nodes(db, conf.get().worker_lease - node.lifetime()):
        db.evict(node_id)
        fleet.leave(db, node_id)


def review_declarations(db: Database, presence: node.Presence, *, retire: bool) -> datetime | None:
    """Sync the jobs for which this node has the newest declaration. Return when a job is next due to be retired."""
    known = _declared.stored(db)
    if _declared.outdated(known, registry.declared):
        # Under the lock, so that an old node cannot look, miss a new one that is starting, and write after it.
        with db.engine_transaction():
            db.lock(f"declarations:{presence.node.app}")
            _declared.sync(db, _ours_to_declare(presence.node, presence.peers()))
        known = _declared.stored(db)
    if not retire:
        return None
    advertised = set(registry.declared)
    if any(key not in advertised and not declaration.job.deleted_at for key, declaration in known.items()):
        advertised.update(key for peer in presence.peers() for key in _keys(peer))
    return _declared.retire(db, known, advertised)


def prune(db: Database) -> Iterator[int]:
    """Delete old history, yielding after each small batch."""
    settings, now = conf.get(), db.now()
    kept = dict.fromkeys(("done", "cancelled", "missed", "skipped"), settings.keep_finished) | {
        "dead": settings.keep_dead
    }
    for state, oldest in pruning.oldest_finished(db, list(kept)).items():
        if oldest < now - kept[state]:
            yield from pruning.prune_events(db, state, now - kept[state], now)
    yield from pruning.prune_jobs(db, now - settings.keep_finished)
    yield from notifications.prune(db, now - settings.keep_finished, now - settings.keep_dead)


def _rescue(db: Database, worker: str | None) -> None:
    while True:
        with db.engine_transaction():
            if not (lost := leases.lock_lost(db, worker, BATCH)):
                return
            # Any of the events that shared a process may have killed it, so only one that ran alone is blamed: for
            # a whole node's end, since its worker sees and records the crash of its own process. One that may run at
            # most once cannot be given another try either.
            blamed = {claim: limit for claim, limit in lost if limit == 1 or (claim.alone and worker is None)}
            if bystanders := [claim for claim, _ in lost if claim not in blamed]:
                leases.refund(db, bystanders, _LOST)
            failed = [_blame(db, claim, dead=claim.attempt >= limit) for claim, limit in blamed.items()]
            db.wake("events")
        logger.warning("Rescued %d event(s) from a worker that died or lost its lease", len(lost))
        for event, dead in failed:
            attempt.announce_failure(event, dead=dead)


def _blame(db: Database, claim: leases.Claim, *, dead: bool) -> tuple[Event, bool]:
    event = attempt.event_of(db, claim)
    attempt.record_failure(db, event, HandlerStopped(_LOST), None if dead else timedelta(0))
    return event, dead


def _ours_to_declare(us: Node, peers: list[Node]) -> set[Key]:
    newness = versions.newness(peers)
    return _keys(us).difference(*(_keys(peer) for peer in peers if newness(peer) > newness(us)))


def _keys(peer: Node) -> set[Key]:
    return {(tenant, name) for tenant, name in peer.declared}
