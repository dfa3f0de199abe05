"""The last few runs of many jobs at once."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from ..dialects.base import Database, to_time
from ..tables import EVENT


class Run(NamedTuple):
    scheduled_for: datetime
    id: int
    state: str


def last_runs(db: Database, job_ids: Sequence[int], count: int) -> dict[int, list[Run]]:
    """For each job, oldest first, its `count` fires that are unfinished or finished last. One statement."""
    runs: dict[int, list[Run]] = defaultdict(list)
    if not job_ids:
        return runs
    given = db.rows("given", {"job": ("int", job_ids)})
    source = db.join_each(given.sql, EVENT, f"job_id = given.job ORDER BY finished_at DESC NULLS FIRST LIMIT {count}")
    sql = f"SELECT e.job_id, {db.time('coalesce(e.scheduled_for, e.created_at)')}, e.id, e.state FROM {source}"
    for job_id, at, id, state in sorted(db.query(sql, **given.params)):
        runs[job_id].append(Run(to_time(at), id, state))
    return runs
