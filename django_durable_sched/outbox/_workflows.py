"""A workflow from outside: resolving the keys that it waits for, and reading its steps."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from .._core import codec, tenant_names, validate
from .._core.tenant_names import CURRENT, Tenant
from ..models import StepRow
from ..models.workflow import ENDED
from ..store import database
from ..store.workflows import keys
from ..store.workflows.steps import StepKind
from ._manage import existing


@dataclass(frozen=True)
class Step:
    """A step or wait that an event has stored."""

    name: str
    kind: StepKind
    #: "failed": it timed out, or a child did not end done.
    state: Literal["waiting", "done", "failed"]
    created_at: datetime | None = None
    #: For `wait_for`.
    key: str = ""
    #: The end of a sleep, or the timeout of a wait.
    until: datetime | None = None
    #: For a gather: how many children it has, and how many of those have finished.
    total: int = 0
    finished: int = 0


def resolve(key: str, value: Any = None, *, tenant: Tenant = CURRENT) -> bool:
    """Wake the tenant's events that wait for a key, now or later. False: the key was resolved already."""
    db, key, tenant = database(), validate.name(key, "key"), tenant_names.checked(tenant)
    if resolved := keys.resolve(db, tenant, key, codec.encode(value, "value")):
        db.wake("events")
    return resolved


def steps(event_id: int) -> list[Step]:
    """An event's steps and waits, in the order in which it reached them."""
    event = existing(event_id, "payload", "errors", "result")
    rows = database().objects(StepRow).filter(event=event).order_by("id")
    return list(map(_step, rows.values("name", "kind", "state", "created_at", "key", "until", "total", "finished")))


def _step(row: Any) -> Step:
    changed = {"finished": row["total"]} if row["state"] in ENDED else {"state": "waiting"}
    return Step(**(row | changed))
