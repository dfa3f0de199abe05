"""Publishing: one INSERT in the caller's transaction."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from asgiref.sync import sync_to_async

from .. import codec, conf, uids, validate
from ..exceptions import InvalidInput
from ..models import OutboxEvent
from ..store import Database, database, events
from ..store.base import sized_batches
from ..store.events import NewEvent, Turn
from . import _origin


def publish(
    topic: str,
    payload: Any = None,
    *,
    key: str | None = None,
    ordering_key: str = "",
    run_at: datetime | None = None,
    queue: str = "default",
    priority: int = 0,
    tenant: str = "",
    project: str = "",
    app: str | None = None,
) -> OutboxEvent:
    """Store an event, which runs if, and only if, the caller's transaction commits.

    With a `key` that its tenant and topic have seen before, nothing is stored and the first event is returned.
    """
    new = _checked(topic, codec.encode(payload), ordering_key, run_at, queue, priority, tenant, project, app)
    if key is not None:
        new = new._replace(uid=uids.keyed(new.tenant, new.topic, validate.name(key, "key")))
    db = database()
    # A second round is only needed if the first event is pruned between the two statements.
    while (inserted := events.insert_one(db, new, keyed=key is not None)) is None:
        if first := events.with_uids(db, [new.uid]).first():
            return first
    db.wake("events")
    return _as_model(db, new, *inserted)


apublish = sync_to_async(publish)
_MANY_DEFAULTS = {name: default for name, default in (publish.__kwdefaults__ or {}).items() if name != "key"}


def publish_many(topic: str, payloads: Iterable[Any], **options: Any) -> int:
    """Store an event for each payload, all or none, and return how many. It takes `publish`'s options but `key`."""
    for option in options:
        validate.choice(option, option, _MANY_DEFAULTS)
    if isinstance(payloads, str | bytes | Mapping) or not isinstance(payloads, Iterable):
        raise InvalidInput(f"payloads must be a list of payloads, not {validate.show(payloads)}.", "payloads")
    template = _checked(topic, "", **_MANY_DEFAULTS | options)
    db, count = database(), 0
    with db.transaction():
        now = db.now()
        for batch in sized_batches(_each(template, payloads), lambda event: len(event.payload)):
            events.insert_many(db, batch, now)
            count += len(batch)
        if count:
            db.wake("events")
    return count


def _each(template: NewEvent, payloads: Iterable[Any]) -> Iterator[NewEvent]:
    for payload in payloads:
        yield template._replace(uid=uids.fresh(), payload=codec.encode(payload))
        if template.turn == Turn.UNSORTED:
            # All of them commit together, so the mark on the first gets the whole line sorted.
            template = template._replace(turn=Turn.BEHIND.value)


def _checked(
    topic: str,
    payload: str,
    ordering_key: str,
    run_at: datetime | None,
    queue: str,
    priority: int,
    tenant: str,
    project: str,
    app: str | None,
) -> NewEvent:
    # The topic may be unknown: its handler can be in the next deploy.
    owner = conf.owner(app)
    return NewEvent(
        uid=uids.fresh(),
        topic=validate.name(topic, "topic"),
        payload=payload,
        tenant=validate.name(tenant, "tenant", blank=True),
        project=validate.name(project, "project", blank=True),
        app=owner,
        queue=conf.known_queue(queue, owner),
        priority=validate.integer(priority, "priority"),
        ordering_key=validate.name(ordering_key, "ordering_key", blank=True),
        turn=Turn.UNSORTED.value if ordering_key else Turn.FRONT.value,
        context=_origin.context(),
        run_at=None if run_at is None else validate.moment(run_at, "run_at"),
    )


def _as_model(db: Database, new: NewEvent, id: int, created_at: datetime) -> OutboxEvent:
    decoded = {"uid": UUID(new.uid), "payload": codec.decode(new.payload), "context": json.loads(new.context or "null")}
    stored = {"id": id, "errors": [], "run_at": new.run_at or created_at, "created_at": created_at}
    return db.instance(OutboxEvent, new._asdict() | decoded | stored)
