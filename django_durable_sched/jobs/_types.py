"""What a type checker knows of a job's options. Import it only under `TYPE_CHECKING`: it needs the models."""

from datetime import datetime
from typing import Any, Literal, TypedDict

from .._core.tenant_names import Tenant
from .._core.validate import Duration
from ..models import Job
from ..outbox import Call
from ..outbox.options import HandlerOptions
from ..schedules import Schedule

Missed = Literal["latest", "all"] | Job.Missed
Overlap = Literal["allow", "skip", "queue", "replace"] | Job.Overlap
Status = Literal["active", "paused", "completed", "dead"] | Job.Status


class _Options(TypedDict, total=False):
    payload: Any
    project: str
    queue: str
    priority: int
    missed: Missed
    catch_up: Duration | None
    overlap: Overlap
    jitter: Duration | None
    starts_at: datetime | None
    ends_at: datetime | None
    paused: bool
    app: str | None
    expires: Duration | None
    max_runs: int | None
    expect_within: Duration | None


class Changes(_Options, total=False):
    schedule: Schedule
    topic: str | Call


class ScheduledOptions(_Options, HandlerOptions, total=False):
    batch: int | None
    topic: str
    tenant: Tenant
