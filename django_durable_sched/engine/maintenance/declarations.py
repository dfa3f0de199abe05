"""Deciding which node writes a declared job to the database, and when one is retired."""

from datetime import datetime

from ..._core import registry
from ...jobs import _declared
from ...models import Node
from ...store import Database, versions
from ...store.jobs.job_rows import Key
from ..processes.heartbeat import Heartbeat


def review(db: Database, heartbeat: Heartbeat, *, retire: bool) -> datetime | None:
    """Sync the jobs for which this node has the newest declaration. Return when a job is next due to be retired."""
    known = _declared.stored(db)
    if _declared.outdated(known, registry.declared):
        # Under the lock, so that an old node cannot look, miss a new one that is starting, and write after it.
        with db.engine_transaction():
            if db.lock(f"declarations:{heartbeat.node.app}", wait=False):  # if not, the next review tries again
                _declared.sync(db, _ours_to_declare(heartbeat.node, heartbeat.peers()))
        known = _declared.stored(db)
    if not retire:
        return None
    advertised = set(registry.declared)
    if any(key not in advertised and not declaration.job.deleted_at for key, declaration in known.items()):
        advertised.update(key for peer in heartbeat.peers() for key in _keys(peer))
    return _declared.retire(db, known, advertised)


def _ours_to_declare(us: Node, peers: list[Node]) -> set[Key]:
    newness = versions.newness(peers)
    return _keys(us).difference(*(_keys(peer) for peer in peers if newness(peer) > newness(us)))


def _keys(peer: Node) -> set[Key]:
    return {(tenant, name) for tenant, name in peer.declared}
