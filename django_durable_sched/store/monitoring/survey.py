"""What is pending, for counting: the lanes of `store.ready`, with all tenants together."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from ..._core.validate import MAX_INTEGER
from ..dialects.base import ColumnType, Database, columns_of, to_time
from ..queue.ready import KEY, spans

GROUP_KEY: Mapping[str, ColumnType] = {name: kind for name, kind in KEY.items() if name != "tenant"}
IN_A_GROUP = "state = 'pending' AND turn = 0"


class Group(NamedTuple):
    topic: str
    queue: str
    app: str
    alone: bool
    priority: int
    #: Of its first event, which may lie in the future.
    run_at: datetime

    @property
    def key(self) -> tuple[str, str, str, bool, int]:
        return self.topic, self.queue, self.app, self.alone, self.priority


class Survey(NamedTuple):
    now: datetime
    groups: list[Group]


def survey(db: Database, patterns: Collection[str] = ("*",)) -> Survey:
    """Every group whose topic matches one of the patterns, in one statement."""
    starts = [(0, high, MAX_INTEGER, low, "", "", False, 0) for low, high in spans(patterns)]
    given = db.rows("span", columns_of({"n": "int", "high": "text", "size": "int", **GROUP_KEY}, starts))
    sql = f"""
        {db.lanes_sql(given.sql, IN_A_GROUP, GROUP_KEY)}
        SELECT {db.time(db.now_sql())}, {", ".join(GROUP_KEY)}, {db.time("run_at")}
        FROM (SELECT 1) AS always LEFT JOIN lane ON true
    """
    rows = db.query(sql, **given.params)
    groups = [
        Group(topic, queue, app, bool(alone), priority, to_time(run_at))
        for _, topic, queue, app, alone, priority, run_at in rows
        if run_at is not None
    ]
    now, *_ = rows[0]
    return Survey(to_time(now), groups)
