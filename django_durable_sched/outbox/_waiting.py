"""Why a pending event has not started: the conditions on which a worker claims one, in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.utils.translation import gettext, ngettext

from .. import conf, human_time, registry, versions
from ..models import Node, OutboxEvent
from ..store import Database, database, fleet, leases
from ._manage import existing


@dataclass(frozen=True)
class Reason:
    """`code` is for programs, and `str()` for people."""

    code: str
    _text: str
    #: It will not pass until someone acts.
    stuck: bool = False
    #: The id of the event that holds this one up.
    behind: int | None = None

    def __str__(self) -> str:
        return self._text


def why_waiting(event_id: int) -> list[Reason]:
    """Why an event has not started. A pending event has at least one reason, and any other has none."""
    db, event = database(), existing(event_id, "payload", "errors", "steps")
    if event.state != "pending":
        return []
    nodes = fleet.live_nodes(db)
    able = handling(serving(nodes, event.app, event.queue), event.topic)
    found = [*_time(event, db.now()), *_ordering(db, event), *([] if able else [_no_worker(event, nodes)])]
    return [*found, *_concurrency(db, event)] or [_ready(able)]


def serving(nodes: Sequence[Node], app: str, queue: str) -> list[Node]:
    """The workers that take an application's events from a queue."""
    return [node for node in nodes if queue in node.queues and app in ("", node.app)]


def handling(nodes: Sequence[Node], topic: str) -> list[Node]:
    return [node for node in nodes if registry.best_pattern(node.patterns, topic)]


def _time(event: OutboxEvent, now: datetime) -> Iterator[Reason]:
    if event.run_at <= now:
        return
    if event.attempts:
        code, text = "backoff", gettext("Attempt %(attempt)d failed. The next is due %(relative)s, at %(exact)s.")
    elif event.job_id:
        code, text = "jitter", gettext("Its job's jitter delays it. It is due %(relative)s, at %(exact)s.")
    else:
        code, text = "not_due", gettext("It is not due yet. It is due %(relative)s, at %(exact)s.")
    times = {"relative": human_time.relative(event.run_at, now), "exact": human_time.exact(event.run_at)}
    yield Reason(code, text % {"attempt": event.attempts, **times})


def _ordering(db: Database, event: OutboxEvent) -> Iterator[Reason]:
    if event.turn == OutboxEvent.Turn.FRONT:
        return
    # A range, because with `=` the planner may walk the primary key through all history.
    key = (event.ordering_key, event.ordering_key)
    line = db.objects(OutboxEvent).filter(
        tenant=event.tenant, ordering_key__gt="", ordering_key__range=key, finished_at=None
    )
    ahead = line.order_by("ordering_key", "id").values_list("id", flat=True).first()
    if ahead == event.id:  # it was retried while a later one ran
        ahead = line.filter(state="running").values_list("id", flat=True).first()
    if ahead is not None:
        text = gettext("Events with the ordering key “%(key)s” run one at a time, and another is ahead of it.")
        yield Reason("ordering_key", text % {"key": event.ordering_key}, behind=ahead)


def _no_worker(event: OutboxEvent, nodes: Sequence[Node]) -> Reason:
    workers = [node for node in nodes if node.queues and event.app in ("", node.app)]
    if not workers and event.app not in conf.get().apps:
        code, text = "no_worker", gettext("It belongs to the application “%(app)s”, which has no live worker.")
    elif not workers:
        code, text = "no_worker", gettext("No worker is running. Start one with: python manage.py runscheduler")
    elif not handling(workers, event.topic):
        code = "no_handler"
        text = gettext("No live worker has a handler for the topic “%(topic)s”. Register one, and restart the workers.")
    else:
        code = "queue_not_served"
        text = gettext("No live worker that handles its topic serves the queue “%(queue)s”. Check their --queues.")
    return Reason(code, text % {"app": event.app, "topic": event.topic, "queue": event.queue}, stuck=True)


def _concurrency(db: Database, event: OutboxEvent) -> Iterator[Reason]:
    handler = registry.handler_for(event.topic)
    if not (handler and handler.concurrency and event.app in conf.get().apps):
        return
    running = leases.running_by_topic(db, conf.get().apps)
    if sum(count for topic, count in running.items() if registry.handler_for(topic) is handler) >= handler.concurrency:
        text = ngettext(
            "Its handler runs %(count)d event at a time, and is busy.",
            "Its handler runs at most %(count)d events at a time, and is busy.",
            handler.concurrency,
        )
        yield Reason("concurrency", text % {"count": handler.concurrency})


def _ready(able: Sequence[Node]) -> Reason:
    if len({node.version for node in able} - {""}) > 1:
        text = gettext("It is ready. Older workers leave it to those of version %(version)s, the newest.")
        newest = max((node for node in able if node.version), key=versions.newness(able))
        return Reason("ready", text % {"version": newest.version})
    text = gettext("It is ready, and starts when a thread is free. Higher priorities and older events go first.")
    return Reason("ready", text)
