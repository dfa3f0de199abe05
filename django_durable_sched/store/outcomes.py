"""How runs ended, minute by minute or hour by hour. `stats` explains the windows that keep it cheap."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone
from typing import Literal, NamedTuple

from .. import conf
from . import stats
from .base import EVENT, Database, Kind, columns_of, to_time
from .stats import Count, Counted
from .survey import Survey
from .survey import survey as take_survey

Span = Literal["hour", "day"]

_SPANS: Mapping[Span, tuple[timedelta, int]] = {"hour": (timedelta(minutes=1), 60), "day": (timedelta(hours=1), 24)}
_BUCKET: Mapping[str, Kind] = {"n": "int", "low": "time", "high": "time"}
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class Bucket(NamedTuple):
    start: datetime
    end: datetime
    done: Count
    #: Failed attempts. They count where their event finished or, while it waits to be retried, where it last started.
    failed: Count
    dead: Count


def over(db: Database, span: Span, tenant: str | None = None) -> list[Bucket]:
    """The last 60 minutes or 24 hours, oldest first. The last bucket is the one that has begun."""
    scope, survey = Counted(conf.get().apps, tenant), take_survey(db)
    step, number = _SPANS[span]
    first = survey.now - (survey.now - _EPOCH) % step - step * (number - 1)
    spans = [(n, first + step * n, first + step * (n + 1)) for n in range(number)]
    done, dead = _finished(db, scope, "done", spans), _finished(db, scope, "dead", spans)
    retrying: Counter[int] = Counter()
    for started_at, attempts in _retrying(db, scope, survey):
        retrying[(started_at - first) // step] += attempts
    return [
        Bucket(start, end, done[n].events, done[n].failed + dead[n].failed + Count(retrying[n]), dead[n].events)
        for n, start, end in spans
    ]


class _Finished(NamedTuple):
    events: Count = Count()
    failed: Count = Count()


def _finished(
    db: Database, scope: Counted, state: str, spans: Sequence[tuple[int, datetime, datetime]]
) -> list[_Finished]:
    # The newest rows are counted in full, back to an edge. The buckets before it share a second, smaller window,
    # so that none of them looks idle.
    most = stats.WINDOW if state == "done" else stats.SCATTERED_WINDOW
    beyond = f"""
        SELECT {db.time("finished_at")} FROM {EVENT} WHERE state = '{state}' AND finished_at >= %(start)s
        ORDER BY finished_at DESC LIMIT 1 OFFSET {most - 1}
    """
    edge = next((to_time(at) for (at,) in db.query(beyond, start=spans[0][1])), _EPOCH)
    newer, older = [span for span in spans if span[1] > edge], [span for span in spans if span[1] <= edge]
    # An audit event that was born done had no attempt, and is not a run.
    counted, failed = ("e.attempts > 0", "e.attempts - 1") if state == "done" else ("true", "e.attempts")
    counted = f"FILTER (WHERE {scope.sql} AND {counted})"
    selects, params = [], scope.params
    for name, part, window in (("newer", newer, most), ("older", older, max(most // 2 // max(len(older), 1), 3))):
        if not part:
            continue
        given = db.rows(name, columns_of(_BUCKET, part))
        within = f"state = '{state}' AND finished_at >= {name}.low AND finished_at < {name}.high"
        source = db.join_each(given.sql, EVENT, f"{within} ORDER BY finished_at DESC LIMIT {window}")
        selects.append(
            f"SELECT n, count(*) < {window}, count(*) {counted}, sum({failed}) {counted} FROM {source} GROUP BY n"
        )
        params |= given.params
    found = {
        n: _Finished(Count(events, bool(exact)), Count(failures or 0, bool(exact)))
        for n, exact, events, failures in db.query(" UNION ALL ".join(selects), **params)
    }
    return [found.get(n, _Finished()) for n, _, _ in spans]


def _retrying(db: Database, scope: Counted, survey: Survey) -> list[tuple[datetime, int]]:
    """When the events that are next to be retried last started, and how often each has failed."""
    ours = [group for group in survey.groups if group.app in scope.apps]
    source, params, _ = stats.in_groups(db, ours, "run_at > %(now)s AND run_at < %(until)s")
    sql = f"""
        SELECT {db.time("e.started_at")}, sum(e.attempts) FROM {source}
        WHERE {scope.sql} AND e.attempts > 0 AND e.started_at IS NOT NULL GROUP BY e.started_at
    """
    # Backoff stops growing at an hour, so what lies further ahead is nearly all scheduled work that has not run yet.
    rows = db.query(sql, **params, **scope.params, now=survey.now, until=survey.now + timedelta(hours=1))
    return [(to_time(started_at), attempts) for started_at, attempts in rows]
