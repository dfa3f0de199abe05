"""One event for several consumers."""

from collections.abc import Callable
from hashlib import sha256

from .. import db, outbox
from .._core import registry, validate
from ..exceptions import InvalidInput
from ..models import OutboxEvent
from ..outbox import Abort, Event

# Columns that a child copies from its parent after it is published, as `publish` has no argument for them.
_INHERITED = ("context", "job_name", "scheduled_for", "period", "zone", "missed_count")


def fanout(*topics: str) -> Callable[[Event], None]:
    """Publish a copy of the event to each topic, exactly once."""
    names = tuple(validate.name(topic, "topic") for topic in topics)
    if not names:
        raise InvalidInput("fanout has no topics. Give it one for each consumer.", "topics")
    for name in names:
        if names.count(name) > 1:
            raise InvalidInput(f"topic {name!r} is given twice. Give each consumer a topic of its own.", "topics")
        if name.endswith("*"):
            raise InvalidInput(f"topic {name!r} is a pattern. Name each consumer's topic in full.", "topics")
    return Fanout(names)


class Fanout:
    def __init__(self, topics: tuple[str, ...]) -> None:
        self.topics = topics

    def __call__(self, event: Event) -> None:
        self._refuse_a_loop(())
        # A step, and not a `key` on each child: once a child is pruned, a late retry would publish it again.
        event._once("children", lambda: self._publish(event), atomic=True)

    def _publish(self, event: Event) -> dict[str, int]:
        parent = event._row()
        options = {name: getattr(parent, name) for name in ("queue", "priority", "tenant", "project", "app")}
        inherited = {name: value for name in _INHERITED if (value := getattr(parent, name))}
        if job_id := parent.job_id or parent.audited_job_id:
            inherited["context"] = {**inherited.get("context", {}), "correlationid": str(job_id)}
        children = {
            topic: outbox.publish(
                topic, event.payload, ordering_key=_ordering_key(topic, parent.ordering_key), **options
            ).id
            for topic in self.topics
        }
        if inherited:
            db.objects(OutboxEvent).filter(id__in=children.values()).update(**inherited)
        return children

    def _refuse_a_loop(self, above: tuple["Fanout", ...]) -> None:
        above = (*above, self)
        for topic in self.topics:
            handler = registry.handler_for(topic)
            if handler and isinstance(handler.function, Fanout):
                if handler.function in above:
                    raise Abort(
                        f"topic {topic!r} leads back to the fanout on {handler.pattern!r}, which would never end. "
                        "Give the consumer another topic."
                    )
                handler.function._refuse_a_loop(above)


def _ordering_key(topic: str, key: str) -> str:
    """A consumer's own ordering key, so that one that is retrying holds up no other."""
    if not key:
        return ""
    whole = f"sched.fanout:{topic}:{key}"
    if len(whole) <= validate.MAX_NAME:
        return whole
    digest = sha256(whole.encode()).hexdigest()[:32]
    return whole[: validate.MAX_NAME - len(digest)] + digest
