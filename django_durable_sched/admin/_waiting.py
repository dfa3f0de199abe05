"""Why a pending event is not running: the worker's own conditions for a claim, in words."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.utils.translation import gettext, ngettext

from .. import conf, registry, versions
from ..models import Node, OutboxEvent
from ..store import Database, fleet, leases
from . import _display


class Reason(NamedTuple):
    text: str
    #: It will not pass by itself.
    stuck: bool = False
    #: The event that holds this one up.
    behind: int | None = None


def reasons(db: Database, event: OutboxEvent, now: datetime) -> list[Reason]:
    workers = [peer for peer in fleet.live_nodes(db) if peer.queues]
    found = [*_time(event, now), *_line(db, event), *_workers(event, workers), *_concurrency(db, event)]
    if found:
        return found
    able = [peer for peer in workers if _can_run(peer, event)]
    if len({peer.version for peer in able} - {""}) > 1:
        text = gettext("It is ready. Older workers leave it to those of version %(version)s, the newest.")
        newest = max((peer for peer in able if peer.version), key=versions.newness(able))
        return [Reason(text % {"version": newest.version})]
    return [
        Reason(gettext("It is ready, and starts when a thread is free. Higher priorities and older events go first."))
    ]


def _time(event: OutboxEvent, now: datetime) -> Iterator[Reason]:
    if event.run_at <= now:
        return
    if event.attempts:
        text = gettext("Attempt %(attempt)d failed. The next is due %(relative)s, at %(exact)s.")
    elif event.job_id:
        text = gettext("Its job's jitter delays it. It is due %(relative)s, at %(exact)s.")
    else:
        text = gettext("It is not due yet. It is due %(relative)s, at %(exact)s.")
    times = {"relative": _display.relative(event.run_at, now), "exact": _display.exact(event.run_at)}
    yield Reason(text % {"attempt": event.attempts, **times})


def _line(db: Database, event: OutboxEvent) -> Iterator[Reason]:
    if event.turn == OutboxEvent.Turn.FRONT:
        return
    # A range and not `=`, for the reason given in `store.ordering`.
    key = (event.ordering_key, event.ordering_key)
    line = db.objects(OutboxEvent).filter(
        tenant=event.tenant, ordering_key__gt="", ordering_key__range=key, finished_at=None
    )
    ahead = line.order_by("ordering_key", "id").values_list("id", flat=True).first()
    if ahead == event.id:  # it was retried while a later one ran
        ahead = line.filter(state="running").values_list("id", flat=True).first()
    if ahead is not None:
        text = gettext("Events with the ordering key “%(key)s” run one at a time, and another is ahead of it.")
        yield Reason(text % {"key": event.ordering_key}, behind=ahead)


def _workers(event: OutboxEvent, workers: list[Node]) -> Iterator[Reason]:
    of_app = [peer for peer in workers if event.app in ("", peer.app)]
    if any(_can_run(peer, event) for peer in of_app):
        return
    if not of_app and event.app not in conf.get().apps:
        text = gettext("It belongs to the application “%(app)s”, which has no live worker.")
    elif not of_app:
        text = gettext("No worker is running. Start one with: python manage.py runscheduler")
    elif not any(registry.best_pattern(peer.patterns, event.topic) for peer in of_app):
        text = gettext("No live worker has a handler for the topic “%(topic)s”. Register one, and restart the workers.")
    else:
        text = gettext("No live worker that handles its topic serves the queue “%(queue)s”. Check their --queues.")
    yield Reason(text % {"app": event.app, "topic": event.topic, "queue": event.queue}, stuck=True)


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
        yield Reason(text % {"count": handler.concurrency})


def _can_run(peer: Node, event: OutboxEvent) -> bool:
    handles = registry.best_pattern(peer.patterns, event.topic) is not None
    return handles and event.app in ("", peer.app) and event.queue in peer.queues
