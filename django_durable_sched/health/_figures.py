"""How runs ended: over time, and for each topic and queue."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from .._core import conf, tenant_names, validate
from .._core.tenant_names import Tenant
from ..models.monitoring import BOUNDS
from ..store import database
from ..store.monitoring import totals as stored
from ..store.monitoring.stats import Count

#: For each span: the seconds in a bucket, and the number of buckets.
_SPANS = {"hour": (stored.MINUTE, 60), "day": (stored.HOUR, 24), "all": (stored.ALL_TIME, 1)}
_OUTCOMES = ("done", "failed", "dead", "cancelled", "deferred", "missed")


class Bucket(NamedTuple):
    start: datetime
    end: datetime
    done: Count
    #: Failed attempts, the last of a dead event included.
    failed: Count
    dead: Count


class Histogram(NamedTuple):
    #: How many attempts were timed, and the sum of their times.
    attempts: int
    seconds: float
    #: For each bound in seconds, how many were within it.
    within: dict[float, int]

    @property
    def mean(self) -> float | None:
        return self.seconds / self.attempts if self.attempts else None


class Totals(NamedTuple):
    topic: str
    queue: str
    done: int
    #: Failed attempts, the last of a dead event included.
    failed: int
    dead: int
    #: Attempts that were stopped by a cancellation, and those that snoozed or began to wait.
    cancelled: int
    deferred: int
    #: Events that expired, and rows that the tick wrote as missed.
    missed: int
    run_time: Histogram
    #: From when an attempt could have started until it did.
    wait: Histogram


def outcomes(
    span: Literal["hour", "day"] = "hour",
    tenant: Tenant | None = None,
    *,
    topic: str | None = None,
    queue: str | None = None,
) -> list[Bucket]:
    """How runs ended in each of the last 60 minutes, or for `"day"` 24 hours, oldest first."""
    given = {"topic": topic, "queue": queue}
    only = {name: validate.name(value, name) for name, value in given.items() if value is not None}
    starts, sums = _read(validate.choice(span, "span", ("hour", "day")), tenant, "start", **only)
    counts = defaultdict(int, {(each.start, each.outcome): each.figures[0] for each in sums})
    step = starts[1] - starts[0]
    return [
        Bucket(at, at + step, Count(counts[at, "done"]), Count(counts[at, "failed"] + dead), Count(dead))
        for at in starts
        for dead in [counts[at, "dead"]]
    ]


def totals(span: Literal["hour", "day", "all"] = "hour", tenant: Tenant | None = None) -> list[Totals]:
    """How runs ended in the last hour, day or all time, for each topic and queue, in the order of their names."""
    by_topic: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(dict)
    for each in _read(validate.choice(span, "span", _SPANS), tenant, "topic")[1]:
        by_topic[each.topic, each.queue][each.outcome] = each.figures
    return [_totals(*key, by_outcome) for key, by_outcome in sorted(by_topic.items())]


def _read(span: str, tenant: Tenant | None, by: str, **only: str) -> tuple[list[datetime], list[stored.Sum]]:
    db, whose, (seconds, number) = database(), tenant_names.optional(tenant), _SPANS[span]
    last = stored.floor(db.now(), seconds)
    starts = [last - timedelta(seconds=seconds * n) for n in reversed(range(number))]
    return starts, stored.read(db, conf.get().apps, whose, seconds, starts[0], by=by, **only)


def _totals(topic: str, queue: str, by_outcome: dict[str, list[int]]) -> Totals:
    done, failed, dead, cancelled, deferred, missed = (by_outcome.get(name, [0])[0] for name in _OUTCOMES)
    count, *timings = map(sum, zip(*by_outcome.values(), strict=True))
    run_time, wait = (
        Histogram(count - missed, micros / 1e6, dict(zip(BOUNDS, within, strict=True)))
        for micros, *within in (timings[: len(BOUNDS) + 1], timings[len(BOUNDS) + 1 :])
    )
    return Totals(topic, queue, done, failed + dead, dead, cancelled, deferred, missed, run_time, wait)
