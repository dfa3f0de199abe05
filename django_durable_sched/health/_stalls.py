"""Finding long runs, and queues whose ready events do not start, as when every thread hangs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from django.db.models import Max

from .. import outbox
from .._core import conf
from .._present import human_time
from ..exceptions import InvalidInput
from ..models import Node, OutboxEvent
from ..outbox._waiting import handling, serving
from ..store import Database
from ..store.monitoring import totals
from ..store.monitoring.stats import Backlog, Counted
from ..store.queue import lanes, pauses
from ._report import LongRun

_MOST_LISTED = 20
# For each queue: the most lanes that are read, and the most events that `why_waiting` is asked about.
_MOST_LANES, _MOST_ASKED = 2000, 20


def long_runs(db: Database, scope: Counted, now: datetime) -> tuple[LongRun, ...]:
    rows = db.objects(OutboxEvent).filter(state="running", started_at__lt=now - conf.get().stall_after)
    found = rows.values_list("started_at", "id", "topic", "queue", "app", "tenant")
    ours = sorted(row for row in found if row[4] in scope.apps and scope.tenant in (None, row[5]))
    return tuple(LongRun(id, topic, queue, now - at) for at, id, topic, queue, *_ in ours[:_MOST_LISTED])


def problems(
    db: Database, scope: Counted, waiting: Sequence[Backlog], nodes: Sequence[Node], now: datetime
) -> tuple[str, ...]:
    since = now - conf.get().stall_after
    # A worker that started within STALL_AFTER, as after an outage, has not had time to stall.
    established = [node for node in nodes if node.started_at <= since]
    old = [
        work
        for work in waiting
        if work.since and work.since <= since and handling(serving(established, work.app, work.queue), work.topic)
    ]
    if not old:
        return ()
    running = db.objects(OutboxEvent).filter(state="running").values_list("queue", "app").annotate(Max("started_at"))
    moves = [
        *totals.last_outcomes(db, scope.apps).items(),
        *((queue, at) for queue, app, at in running if app in scope.apps),
    ]
    found = [
        f"Queue {queue!r} has had ready work for {human_time.roughly(conf.get().stall_after)} that older workers leave "
        "to those of the newest APP_VERSION. Start more of those, or stop them."
        for queue in sorted({work.queue for work in old if _has_several_versions(established, work)})
        if any(_waits_for(id) == ["newer_version"] for id in _some_old_ids(db, scope, queue, old, since))
    ]
    for queue in sorted({work.queue for work in old} - {queue for queue, at in moves if at > since}):
        if any(_waits_for(id) == ["ready"] for id in _some_old_ids(db, scope, queue, old, since)):
            found.append(
                f"Queue {queue!r} has work that may start, and has started none for "
                f"{human_time.roughly(conf.get().stall_after)}. Its workers' threads are busy or hung."
            )
    return tuple(found)


def _has_several_versions(nodes: Sequence[Node], work: Backlog) -> bool:
    return len({node.version for node in handling(serving(nodes, work.app, work.queue), work.topic)} - {""}) > 1


def _some_old_ids(db: Database, scope: Counted, queue: str, old: Sequence[Backlog], since: datetime) -> Iterator[int]:
    """Old events that no pause holds: each topic's in turn, so that one that is at its limit hides no other."""
    paused, topics = pauses.read(db), sorted({work.topic for work in old if work.queue == queue})

    def counts(app: str, its_queue: str, topic: str, tenant: str) -> bool:
        is_ours = its_queue == queue and app in scope.apps and scope.tenant in (None, tenant)
        return is_ours and not paused.holding(app, queue, topic, tenant)

    # A worker that is stuck clears no dirty flags, so events of ordering groups may be in no lane yet.
    dirty = db.objects(OutboxEvent).filter(turn=OutboxEvent.Turn.DIRTY).order_by("id")[:_MOST_LANES]
    columns = dirty.values_list("id", "state", "run_at", "app", "queue", "topic", "tenant")
    each = [[id for id, state, at, *where in columns if state == "pending" and at <= since and counts(*where)]]
    pages = [lanes.first_page(topic, topic, max(_MOST_LANES // len(topics), 10)) for topic in topics]
    for heads in lanes.poll(db, pages).heads:
        each.append(
            [id for key, (at, id) in heads if at <= since and counts(key.app, key.queue, key.topic, key.tenant)]
        )
    return islice((ids[turn] for turn in range(_MOST_ASKED) for ids in each if turn < len(ids)), _MOST_ASKED)


def _waits_for(event_id: int) -> list[str]:
    with suppress(InvalidInput):  # it has just been deleted
        return [reason.code for reason in outbox.why_waiting(event_id)]
    return []
