"""Publishing the `on_cancel` calls of workflows that have ended cancelled."""

import json
from collections.abc import Collection

from ..._core import uids
from ...models import OutboxEvent, StepRow
from ..batching import sized_batches
from ..dialects.base import Database
from ..queue import events
from ..queue.events import NewEvent

_STORED = ("topic", "payload", "project", "app", "queue", "priority", "context")


def as_text(call: NewEvent) -> str:
    return json.dumps({name: getattr(call, name) for name in _STORED}, ensure_ascii=False)


def publish(db: Database, event_ids: Collection[int]) -> None:
    """The caller holds the events' rows. The calls become their children, with one ordering key for each event."""
    rows = db.objects(StepRow).filter(event__in=event_ids, kind="on_cancel", state="done")
    found = rows.order_by("event", "-id").values_list("event", "id", "tenant", "value")
    calls = (
        NewEvent(
            **json.loads(str(value)),
            uid=uids.fresh(),
            tenant=tenant,
            ordering_key=f"sched.on_cancel:{event_id}",
            turn=OutboxEvent.Turn.DIRTY.value,
            parent_id=event_id,
            gather_id=id,
        )
        for event_id, id, tenant, value in found
    )
    if sum(events.insert_many(db, batch, db.now()) for batch in sized_batches(calls, lambda call: len(call.payload))):
        rows.update(state="published", total=1)
        db.wake("events")
