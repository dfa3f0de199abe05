"""The leader lease, and the heartbeats of nodes."""

from datetime import timedelta

from ..models import Leader, Node, Release
from .base import Database

LEADER = "durable_sched_leader"
NODE = "durable_sched_node"


def lead(db: Database, app: str, token: str, lease: timedelta) -> bool:
    """Take or renew an application's lease. False: another node has it."""
    # SKIP LOCKED, or a holder that froze while writing the row would block every standby.
    sql = f"""
        UPDATE {LEADER} SET token = %(token)s, expires_at = {db.now_sql(lease)} WHERE app IN (
            SELECT app FROM {LEADER} WHERE app = %(app)s AND (token = %(token)s OR expires_at <= {db.now_sql()})
            {db.SKIP_LOCKED}
        )
    """
    return db.execute(sql, app=app, token=token) == 1


def resign(db: Database, app: str, token: str) -> None:
    sql = f"UPDATE {LEADER} SET token = '', expires_at = {db.now_sql()} WHERE app = %(app)s AND token = %(token)s"
    if db.execute(sql, app=app, token=token):
        db.wake("leader")


def join(db: Database, node: Node, release: str, lifetime: timedelta) -> None:
    """Write a node's row, and what that row and the lease need to exist."""
    now = db.now()
    with db.engine_transaction():
        db.objects(Leader).get_or_create(app=node.app, defaults={"expires_at": now})
        node.released_at = db.objects(Release).get_or_create(digest=release, defaults={"first_seen": now})[0].first_seen
        node.started_at = node.started_at or now
        node.last_seen, node.expires_at = now, now + lifetime
        node.save(using=db.alias)


def beat(db: Database, node_id: str, lifetime: timedelta) -> bool:
    """Show that a node is alive. False: its row is gone, and it must join again."""
    sql = f"UPDATE {NODE} SET last_seen = {db.now_sql()}, expires_at = {db.now_sql(lifetime)} WHERE id = %(id)s"
    return db.execute(sql, id=node_id) == 1


def leave(db: Database, node_id: str) -> None:
    db.execute(f"DELETE FROM {NODE} WHERE id = %(id)s", id=node_id)


def live_nodes(db: Database) -> list[Node]:
    """Every node that has not expired, of any application, oldest first."""
    nodes = db.objects(Node).extra(where=[f"expires_at > {db.now_sql()}"])
    return list(nodes.order_by("started_at", "id"))


def silent_nodes(db: Database, silence: timedelta) -> list[str]:
    """The ids of the nodes that expired, and have said nothing for this much longer."""
    return [id for (id,) in db.query(f"SELECT id FROM {NODE} WHERE expires_at < {db.now_sql(-silence)}")]
