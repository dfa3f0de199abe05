"""Finding out what is waiting, without reading the backlog.

A lane is the ready events that share a topic, queue, application and priority. They are adjacent in one index, oldest
first, so hopping from the head of one lane to the head of the next costs the same for ten events as for a million.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from .. import registry, validate
from .base import EVENT, Database, Kind, columns_of, to_time

_LAST_CHARACTER = "\U0010ffff"
LANE_KEY: Mapping[str, Kind] = {"topic": "text", "queue": "text", "app": "text", "alone": "bool", "priority": "int"}


class Lane(NamedTuple):
    topic: str
    queue: str
    app: str
    alone: bool
    priority: int
    #: Of its first event, which may lie in the future.
    run_at: datetime
    first_id: int

    @property
    def key(self) -> tuple[str, str, str, bool, int]:
        return self.topic, self.queue, self.app, self.alone, self.priority


class Survey(NamedTuple):
    now: datetime
    lanes: list[Lane]
    #: Whether `ordering.sort` has work to do.
    unsorted: bool


def survey(db: Database, patterns: Collection[str]) -> Survey:
    """Every lane whose topic matches one of the patterns, in one statement."""
    spans = db.rows("span", columns_of({"low": "text", "high": "text"}, _spans(patterns) or [("", "")]))
    rows = db.query(
        f"""
        {db.lanes_sql(spans.sql)}
        SELECT {db.time(db.now_sql())}, (SELECT id FROM {EVENT} WHERE turn = 1 ORDER BY id LIMIT 1),
            topic, queue, app, alone, priority, {db.time("run_at")}, id
        FROM (SELECT 1) AS always LEFT JOIN lane ON true
        """,
        **spans.params,
    )
    lanes = [
        Lane(topic, queue, app, bool(alone), priority, to_time(run_at), first_id)
        for _, _, topic, queue, app, alone, priority, run_at, first_id in rows
        if first_id is not None
    ]
    now, first_unsorted, *_ = rows[0]
    return Survey(to_time(now), lanes, unsorted=first_unsorted is not None)


def span(pattern: str) -> tuple[str, str]:
    """The lowest and highest text that a pattern can match."""
    if not pattern.endswith("*"):
        return pattern, pattern
    return pattern[:-1], pattern[:-1].ljust(validate.MAX_NAME, _LAST_CHARACTER)


def _spans(patterns: Collection[str]) -> list[tuple[str, str]]:
    """Ranges that do not overlap: a pattern that a wider one covers is left out."""
    prefixes = [pattern for pattern in patterns if pattern.endswith("*")]
    return [
        span(pattern)
        for pattern in patterns
        if not any(prefix != pattern and registry.matches(prefix, pattern.removesuffix("*")) for prefix in prefixes)
    ]
