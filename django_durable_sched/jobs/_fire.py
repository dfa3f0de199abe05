"""Firing: the one routine that turns what locked jobs owe into rows. The tick, an edit and a backfill all call it."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from hashlib import sha256
from math import inf
from time import monotonic
from typing import Any, NamedTuple

from .. import schedules, uids
from ..models import Job
from ..schedules._periods import period_over
from ..store import Database, fires
from ..store.base import NO_TIME, to_time
from ..store.fires import Advance, DueJob, NewFire
from ._plan import Owed, Plan, Rule, Terms, punctual_until

Planner = Callable[[Terms], Plan]
_MOST_RULES = 4096
_SKIPPED = "an earlier run had not finished, and overlap is 'skip'"


class Fired(NamedTuple):
    written: int
    #: Where each job now stands. The caller stores it.
    advances: list[Advance]
    unreadable: list[tuple[DueJob, Exception]]


class _Columns(NamedTuple):
    """The columns of a `NewFire` that do not depend on the job."""

    state: str
    reason: str
    scheduled_for: datetime
    period: str
    zone: str
    missed_count: int
    keep_until: datetime | None


class _Shared(NamedTuple):
    """A plan, worked out to the columns that every job with the same terms shares."""

    rows: list[_Columns]
    fired_at: datetime | None
    next_fire_at: datetime | None
    used_periods: str
    holds_until: datetime | None


Plans = dict[tuple[Any, ...], _Shared]


def fire(
    db: Database,
    jobs: Sequence[DueJob],
    now: datetime,
    planner: Planner,
    *,
    seconds: float = inf,
    earlier: Plans | None = None,
) -> Fired:
    """Write the rows that `planner` says each job owes. Jobs that are not reached within `seconds` are left due.

    `earlier` carries plans from one batch to the next, so that a burst works out each rule once.
    """
    deadline = monotonic() + seconds
    busy = fires.busy_jobs(db, [job.id for job in jobs if job.overlap == "skip"])
    plans: dict[tuple[Any, ...], _Shared | Exception] = {}
    rows, advances, unreadable = [], [], []
    for job in jobs:
        terms = job.terms
        if (plan := plans.get(terms)) is None:
            if plans and monotonic() > deadline:
                break
            plan = plans[terms] = _recalled(job, now, planner, {} if earlier is None else earlier)
        if isinstance(plan, Exception):
            unreadable.append((job, plan))
            continue
        if job.id in busy and plan.fired_at:
            skipped = [row._replace(state="skipped", reason=_SKIPPED) for row in plan.rows]
            plan = plan._replace(rows=skipped, fired_at=None)
        rows += _job_rows(job, plan.rows)
        # A job with a backlog goes to the back of the due ones, so that it makes no other job late.
        revisit_at = now if plan.next_fire_at and plan.next_fire_at <= now else None
        advances.append(Advance(job.id, plan.next_fire_at, plan.fired_at, plan.used_periods, revisit_at))
    written = fires.insert(db, rows, now)
    replacing = {job.id for job in jobs if job.overlap == "replace"}
    fires.replace_earlier(
        db, [(each.id, each.fired_at) for each in advances if each.fired_at and each.id in replacing], now
    )
    return Fired(written, advances, unreadable)


def record(db: Database, job: Job, owed: Sequence[Owed], now: datetime, schedule: schedules.Schedule) -> None:
    """Write rows for given occurrences of a locked job, without moving it."""
    fires.insert(
        db,
        _job_rows(as_due(job)._replace(expires=None), [_columns(schedule, row) for row in owed]),
        now,
        asked_for=True,
    )


def as_due(job: Job) -> DueJob:
    values = {name: getattr(job, name) for name in DueJob._fields if name != "schedule"}
    return DueJob(schedule=json.dumps(job.schedule_data), **values)


def _recalled(job: DueJob, now: datetime, planner: Planner, earlier: Plans) -> _Shared | Exception:
    kept = earlier.get(job.terms)
    if kept and kept.holds_until and now < kept.holds_until:
        return kept
    plan = _planned(job, planner)
    if isinstance(plan, _Shared) and plan.holds_until:
        if len(earlier) >= _MOST_RULES:
            earlier.clear()
        earlier[job.terms] = plan
    return plan


def _planned(job: DueJob, planner: Planner) -> _Shared | Exception:
    try:
        schedule = _parsed(job.schedule)
        rule = Rule(schedule, to_time(job.ends_at), frozenset(job.used_periods.split()))
        terms = Terms(rule, rule.exact(to_time(job.next_fire_at)), job.missed, _duration(job.catch_up))
        plan = planner(terms)
        return _Shared(
            rows=[_columns(schedule, row) for row in plan.rows],
            fired_at=max((row.at for row in plan.rows if row.state == "pending"), default=None),
            next_fire_at=plan.next_fire_at,
            used_periods=still_ahead(rule, plan.next_fire_at),
            holds_until=punctual_until(terms, plan),
        )
    except Exception as error:  # whatever is wrong with one stored rule must not hold up the others
        return error


def still_ahead(rule: Rule, next_fire_at: datetime | None) -> str:
    """The used periods that a job has yet to pass. Periods of one kind sort in the order of time."""
    if not rule.used_periods or next_fire_at is None:
        return ""
    current = rule.schedule.period(next_fire_at)
    return " ".join(sorted(period for period in rule.used_periods if period > current))


@lru_cache(maxsize=_MOST_RULES)
def _parsed(text: str) -> schedules.Schedule:
    return schedules.from_dict(json.loads(text))


def _columns(schedule: schedules.Schedule, row: Owed) -> _Columns:
    period = schedule.period(row.at)
    return _Columns(row.state, row.reason, row.at, period, schedule.timezone, row.missed_count, period_over(period))


def _job_rows(job: DueJob, rows: Sequence[_Columns]) -> list[NewFire]:
    delay = (job.jitter and _delay(job)) or NO_TIME
    expires = _duration(job.expires) if job.expires else None
    return [
        NewFire(job.id, uids.occurrence(job.tenant, job.name, row.period), at, at + expires if expires else None, *row)
        for row in rows
        for at in [row.scheduled_for + delay]
    ]


def _delay(job: DueJob) -> timedelta | None:
    """The job's own share of its jitter: the same on every node and in every period."""
    share = int.from_bytes(sha256(f"{job.tenant}\0{job.name}".encode()).digest()[:4], "big") / 2**32
    jitter = _duration(job.jitter)
    return jitter and jitter * share


def _duration(stored: timedelta | int | None) -> timedelta | None:
    return timedelta(microseconds=stored) if isinstance(stored, int) else stored
