"""Audit events: who changed what, stored in the transaction of the change."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from .._core import codec, conf, registry, uids
from ..store import Database
from ..store.batching import batches
from ..store.queue import events
from . import _origin


class Change(NamedTuple):
    payload: Mapping[str, Any]
    tenant: str
    project: str = ""
    #: 0 if it is not about a job.
    job_id: int = 0


def record(
    db: Database, topic: str, changes: Iterable[Change], now: datetime, *, family: str, outcome: str = "success"
) -> bool:
    """Store an event for each change. True: a pattern that starts with `family` asks for them, so they are to run."""
    wanted, (actor, auth_method) = registry.asked_for(topic, family), _origin.acting()
    context = _origin.context(operation=topic.rpartition(".")[2], outcome=outcome)
    rows = (
        events.NewEvent(
            uid=uids.fresh(),
            topic=topic,
            payload=codec.encode({**change.payload, "actor": actor, "auth_method": auth_method}),
            tenant=change.tenant,
            project=change.project,
            app=conf.get().app_name,
            queue=conf.default_queue(),
            context=context,
            state="pending" if wanted else "done",
            audited_job_id=change.job_id,
        )
        for change in changes
    )
    for batch in batches(rows):
        events.insert_many(db, batch, now)
    return wanted
