"""The audit trail: an event for each change to a job, written in the transaction of the change."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from ..models import Job
from ..outbox import _audit, _origin
from ..schedules import Schedule
from ..store import Database


def as_scheduler() -> AbstractContextManager[None]:
    """Record the scheduler as the actor, for what it does by itself: syncing, retiring or giving up on a job."""
    return _origin.acting_as("scheduler", "system")


def record(db: Database, action: str, entries: Sequence[tuple[Job, Mapping[str, Any]]], now: datetime) -> None:
    """Write `sched.job.<action>` for each job, with its details in the payload."""
    if not entries:
        return
    changes = (
        _audit.Change({"job_id": job.id, "name": job.name, **_plain(details)}, job.tenant, job.project, job.id)
        for job, details in entries
    )
    outcome = "failure" if action == "dead" else "success"
    # An audit event runs only if a handler's pattern starts with `sched.`. A catch-all `*` does not count.
    if _audit.record(db, f"sched.job.{action}", changes, now, family="sched.", outcome=outcome):
        db.wake("events")


def _plain(value: Any) -> Any:
    """Schedules, durations and times become JSON here, because the site's own serializer may not know them."""
    if isinstance(value, Schedule):
        return value.to_dict()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return DjangoJSONEncoder().default(value) if isinstance(value, datetime) else value
