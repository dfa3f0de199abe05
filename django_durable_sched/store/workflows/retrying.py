"""An operator's retry, which for a workflow reaches the children that failed it."""

from contextlib import nullcontext
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from ...models import Cancellation, OutboxEvent, StepRow
from ...models.workflow import ENDED
from ..dialects.base import Database
from ..queue.dirty import FLAGS


def revive(db: Database, events: QuerySet[OutboxEvent], **changes: Any) -> int:
    """Make finished events pending, with a fresh set of attempts, and so too the children that failed them.

    Their errors and finished steps stay.
    """
    requests, gathers = db.objects(Cancellation), _unfixed_gathers(db, events)
    fresh = {"state": "pending", "attempts": 0, "reason": "", "isolated": False, "batch_limit": None, "begun": True}
    with db.transaction() if gathers else nullcontext():
        # A request may have come too late for the run that it was meant for. It must not stop the next.
        requests.filter(event_id__in=events.values("id")).delete()
        revived = events.update(**fresh, started_at=None, finished_at=None, progress=None, **FLAGS | changes)
        for step_id, parent_id in gathers.items():
            step = db.objects(StepRow).filter(id=step_id)
            step.update(state="woken", value=None)  # first: while we hold it, nobody else counts its children
            theirs = db.objects(OutboxEvent).filter(parent_id=parent_id, gather_id=step_id)
            requests.filter(event_id__in=theirs.filter(finished_at=None).values("id")).delete()
            revive(
                db,
                theirs.exclude(state__in=("pending", "running", "done")),
                run_at=db.now(),
                counted=None,
                dirty=None,
            )
            step.update(finished=theirs.filter(counted=True).count())
    return revived


def _unfixed_gathers(db: Database, parents: QuerySet[OutboxEvent]) -> dict[int, int]:
    """The gathers of some events whose outcome a retry may change: each step's id, with its event's."""
    steps = db.objects(StepRow)
    later = steps.filter(event=OuterRef("event"), id__gt=OuterRef("id"))
    unfixed = Q(~Exists(later), state="failed") | ~Q(state__in=ENDED)
    found = steps.filter(unfixed, kind="gather", event__in=parents.filter(gathers=True).values("id"))
    return dict(found.values_list("id", "event_id"))
