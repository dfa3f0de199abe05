"""Publishing: one INSERT in the caller's transaction."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timezone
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
from ._debounce import Debounce

_LAST_MOMENT = datetime(9999, 6, 1, tzinfo=timezone.utc)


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
    delay: validate.Duration | None = None,
    expires: validate.Duration | datetime | None = None,
    debounce: Debounce | None = None,
) -> OutboxEvent:
    """Store an event, which runs if, and only if, the caller's transaction commits.

    With a `key` that its tenant and topic have seen before, nothing is stored and the first event is returned.
    """
    new = _checked(topic, codec.encode(payload), ordering_key, run_at, queue, priority, tenant, project, app)
    db = database()
    if debounce is not None:
        _check_debounce(debounce, key=key, ordering_key=ordering_key or None, delay=delay, run_at=run_at)
    if key is not None:
        new = new._replace(uid=uids.keyed(new.tenant, new.topic, validate.name(key, "key")))
    if not (delay is None and expires is None and debounce is None):
        new = _timed(db, new, delay, expires, debounce)
    if debounce and (id := events.put_off(db, new)):
        db.wake("events")
        return db.objects(OutboxEvent).get(id=id)
    # A second round is only needed if the first event is pruned between the two statements.
    while (inserted := events.insert_one(db, new, keyed=key is not None)) is None:
        if first := events.with_uids(db, [new.uid]).first():
            return first
    db.wake("events")
    return _as_model(db, new, *inserted)


apublish = sync_to_async(publish)
_MANY_DEFAULTS = {
    name: value for name, value in (publish.__kwdefaults__ or {}).items() if name not in ("key", "debounce")
}


def publish_many(topic: str, payloads: Iterable[Any], **options: Any) -> int:
    """Store an event for each payload, all or none, and return how many.

    It takes `publish`'s options but `key` and `debounce`.
    """
    for option in options:
        validate.choice(option, option, _MANY_DEFAULTS)
    if isinstance(payloads, str | bytes | Mapping) or not isinstance(payloads, Iterable):
        raise InvalidInput(f"payloads must be a list of payloads, not {validate.show(payloads)}.", "payloads")
    db, count, options = database(), 0, _MANY_DEFAULTS | options
    delay, expires = options.pop("delay"), options.pop("expires")
    template = _checked(topic, "", **options)
    if not (delay is None and expires is None):
        template = _timed(db, template, delay, expires, None)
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


def _check_debounce(debounce: object, **others: object) -> None:
    if not isinstance(debounce, Debounce):
        raise InvalidInput(f"debounce must be an outbox.Debounce, not {validate.show(debounce)}.", "debounce")
    for name, value in others.items():
        if value is not None:
            raise InvalidInput(f"{name} does not go with debounce, which has its own key, order and wait.", name)


def _timed(db: Database, new: NewEvent, delay: object, expires: object, debounce: Debounce | None) -> NewEvent:
    """Give an event the times that count from now, by the database's clock."""
    if delay is not None and new.run_at:
        raise InvalidInput("delay and run_at both say when it runs. Give one of the two.", "delay")
    wait = validate.duration(debounce.wait if debounce else 0 if delay is None else delay, "delay")
    is_time = isinstance(expires, datetime)
    lasts = None if expires is None or is_time else validate.duration(expires, "expires", zero=False)
    expires_at = validate.moment(expires, "expires") if is_time else None
    now = db.now()
    run_at = new.run_at or now + wait
    if lasts:
        expires_at = run_at + min(lasts, _LAST_MOMENT - run_at)
    new = new._replace(run_at=run_at, expires_at=expires_at)
    if debounce is None:
        return new
    until = now + (
        validate.MAX_DURATION if debounce.max_wait is None else validate.duration(debounce.max_wait, "max_wait")
    )
    return new._replace(
        ordering_key=debounce._ordering_key(new.app, new.topic), turn=Turn.UNSORTED.value, debounce_until=until
    )


def _as_model(db: Database, new: NewEvent, id: int, created_at: datetime) -> OutboxEvent:
    decoded = {"uid": UUID(new.uid), "payload": codec.decode(new.payload), "context": json.loads(new.context or "null")}
    stored = {"id": id, "errors": [], "run_at": new.run_at or created_at, "created_at": created_at}
    return db.instance(OutboxEvent, new._asdict() | decoded | stored)
