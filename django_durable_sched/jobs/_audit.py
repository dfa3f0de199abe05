"""The audit trail: an event for each change to a job, written in the transaction of the change."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from .. import codec, conf, registry, uids
from ..models import Job
from ..outbox import _origin
from ..store import Database, events
from ..store.base import batches


def as_scheduler() -> AbstractContextManager[None]:
    """Record the scheduler as the actor, for what it does by itself: syncing, retiring or giving up on a job."""
    return _origin.acting_as("scheduler", "system")


def record(db: Database, action: str, entries: Sequence[tuple[Job, Mapping[str, Any]]], now: datetime) -> None:
    """Write `sched.job.<action>` for each job, with its details in the payload."""
    if not entries:
        return
    topic, (actor, auth_method) = f"sched.job.{action}", _origin.acting()
    # Audit events run only if a pattern names `sched.`. A catch-all `*` does not count.
    wanted = registry.asked_for(topic, "sched.")
    context = _origin.context(operation=action, outcome="failure" if action == "dead" else "success")
    rows = (
        events.NewEvent(
            uid=uids.fresh(),
            topic=topic,
            payload=codec.encode(
                {"job_id": job.id, "name": job.name, "actor": actor, "auth_method": auth_method, **_plain(details)}
            ),
            tenant=job.tenant,
            project=job.project,
            app=conf.get().app_name,
            queue=conf.default_queue(),
            context=context,
            state="pending" if wanted else "done",
            audited_job_id=job.id,
        )
        for job, details in entries
    )
    for batch in batches(rows):
        events.insert_many(db, batch, now)
    if wanted:
        db.wake("events")


def _plain(value: Any) -> Any:
    """Times become text here, because the site's own serializer may not know them."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return DjangoJSONEncoder().default(value) if isinstance(value, datetime) else value
