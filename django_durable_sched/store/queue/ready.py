"""Finding out what a worker could claim, without reading the backlog.

A lane is the pending events that share a topic, queue, application, priority and tenant. They are adjacent in one
index, oldest first, so hopping from the head of one lane to the next costs the same for ten events as for a million.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from ..._core import registry, validate
from ..dialects.base import LONG_AGO, ColumnType, Database, Fragment, columns_of, to_time
from ..tables import EVENT
from . import cancellations
from .dirty import WORKFLOW_FLAGS
from .events import NEXT_EXPIRY
from .pauses import FINGERPRINT

IN_A_LANE = "state = 'pending' AND turn = 0"
_LAST_CHARACTER = "\U0010ffff"


class LaneKey(NamedTuple):
    topic: str
    queue: str
    app: str
    alone: bool
    priority: int
    tenant: str


KEY: Mapping[str, ColumnType] = {**dict.fromkeys(LaneKey._fields, "text"), "alone": "bool", "priority": "int"}
IN_GIVEN_LANE = f"{IN_A_LANE} AND " + " AND ".join(f"{name} = given.{name}" for name in KEY)
#: A `run_at` and an id. A read that begins at one is spared the index entries of the events that have left before it.
Position = tuple[datetime, int]
START: Position = LONG_AGO, 0
FROM: Mapping[str, ColumnType] = {**KEY, "from_at": "time", "from_id": "int"}
FROM_POSITION = f"{IN_GIVEN_LANE} AND (run_at, id) >= (given.from_at, given.from_id)"
_KEY_COLUMNS = ", ".join(f"e.{name}" for name in KEY)


class Head(NamedTuple):
    """The first event of a lane, which may lie in the future."""

    key: LaneKey
    run_at: datetime
    id: int


class Page(NamedTuple):
    """Asks for the next `size` lanes after a key, up to a topic."""

    after: LaneKey
    high: str
    size: int


class Prospect(NamedTuple):
    now: datetime
    #: Whether `ordering.sort` has work to do.
    unsorted: bool
    next_expiry: datetime | None
    #: It changes when the pauses do. None: it was not asked for.
    pauses: int | None
    #: Whether anyone has asked for a running event to stop.
    cancellations: bool
    #: What `waking.settle` has to do, or 0.
    unsettled: int
    #: How long the server took over it.
    seconds: float


def look(db: Database, pages: Sequence[Page], *, pauses: bool) -> tuple[Prospect, list[list[Head]]]:
    """In one statement: what needs seeing to, and the heads of each page's lanes, in the order of their keys."""
    rows = [(n, page.high, page.size, *page.after) for n, page in enumerate(pages)] or [(0, "", 1, *before(""))]
    spans = db.rows("span", columns_of({"n": "int", "high": "text", "size": "int", **KEY}, rows))
    sql = f"""
        {db.lanes_sql(spans.sql, IN_A_LANE, KEY)}
        SELECT {db.time(db.now_sql())}, (SELECT id FROM {EVENT} WHERE turn = 1 ORDER BY id LIMIT 1),
            {db.time(NEXT_EXPIRY)}, {FINGERPRINT if pauses else "NULL"}, {cancellations.ANY}, {WORKFLOW_FLAGS},
            {db.elapsed_sql()},
            e.n, {_KEY_COLUMNS}, {db.time("e.run_at")}, e.id
        FROM (SELECT 1) AS always LEFT JOIN lane e ON true
    """
    found = db.query(sql, **spans.params)
    heads: list[list[Head]] = [[] for _ in pages]
    for _, _, _, _, _, _, _, n, *head in found:
        if n is not None:
            heads[n].append(_head(*head))
    now, first_unsorted, next_expiry, fingerprint, asked, marks, seconds, *_ = found[-1]
    return Prospect(
        to_time(now), first_unsorted is not None, to_time(next_expiry), fingerprint, bool(asked), marks, seconds
    ), heads


def heads(db: Database, lanes: Mapping[LaneKey, Position]) -> list[Head]:
    """The heads of those of the lanes that have an event from a position on."""
    given = db.rows("given", columns_of(FROM, [(*key, *position) for key, position in lanes.items()]))
    return _heads_of(db, given, f"{FROM_POSITION} ORDER BY run_at, id LIMIT 1")


def arrivals(db: Database, after: int, most: int) -> tuple[list[Head], int]:
    """The lanes of the newest events past an id, each with the first of those, and the highest id of all."""
    sql = f"""
        SELECT {_KEY_COLUMNS}, {db.time("min(CASE WHEN claimable THEN run_at END)")},
            min(CASE WHEN claimable THEN id END), count(CASE WHEN claimable THEN 1 END), max(id)
        FROM (
            SELECT {", ".join(KEY)}, run_at, id, {IN_A_LANE} AS claimable FROM {EVENT}
            WHERE id > %(after)s ORDER BY id DESC LIMIT {most}
        ) e GROUP BY {_KEY_COLUMNS}
    """
    rows = db.query(sql, after=after)
    found = [_head(*head) for *head, claimable, _ in rows if claimable]
    return found, max((last for *_, last in rows), default=after)


def lanes_of(db: Database, ids: Collection[int]) -> list[Head]:
    """These events, each as the head of its lane."""
    given = db.rows("given", {"wanted": ("int", list(ids))})
    return _heads_of(db, given, "id = given.wanted LIMIT 1")


def oldest_first(db: Database, lanes: Mapping[LaneKey, Position], now: datetime, most: int) -> list[int]:
    """For each of the oldest due events of some lanes, the number of its lane among `lanes`."""
    window = min(most, max(4000 // len(lanes), 8))
    given = db.rows("given", columns_of({"n": "int", **FROM}, [(n, *key, *lanes[key]) for n, key in enumerate(lanes)]))
    source = db.join_each(given.sql, EVENT, f"{FROM_POSITION} AND run_at <= %(now)s ORDER BY run_at, id LIMIT {window}")
    order, seen = [], [0] * len(lanes)
    for (n,) in db.query(f"SELECT n FROM {source} ORDER BY e.run_at, e.id LIMIT {most}", **given.params, now=now):
        order.append(n)
        seen[n] += 1
        if seen[n] == window:  # that lane's next event may be older than the rest
            break
    return order


def before(topic: str) -> LaneKey:
    """A key that sorts just before a topic's first lane, since no queue's name is empty."""
    return LaneKey(topic, "", "", False, 0, "")


def span(pattern: str) -> tuple[str, str]:
    """The lowest and highest text that a pattern can match."""
    if not pattern.endswith("*"):
        return pattern, pattern
    return pattern[:-1], pattern[:-1].ljust(validate.MAX_NAME, _LAST_CHARACTER)


def spans(patterns: Collection[str]) -> list[tuple[str, str]]:
    """Ranges that do not overlap: a pattern that a wider one covers is left out."""
    prefixes = [pattern for pattern in patterns if pattern.endswith("*")]
    return [
        span(pattern)
        for pattern in patterns
        if not any(prefix != pattern and registry.matches(prefix, pattern.removesuffix("*")) for prefix in prefixes)
    ]


def _heads_of(db: Database, given: Fragment, each: str) -> list[Head]:
    sql = f"SELECT {_KEY_COLUMNS}, {db.time('e.run_at')}, e.id FROM {db.join_each(given.sql, EVENT, each)}"
    return [_head(*row) for row in db.query(sql, **given.params)]


def _head(topic: str, queue: str, app: str, alone: Any, priority: int, tenant: str, run_at: Any, id: int) -> Head:
    return Head(LaneKey(topic, queue, app, bool(alone), priority, tenant), to_time(run_at), id)
