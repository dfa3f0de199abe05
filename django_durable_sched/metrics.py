"""Prometheus metrics. Each scrape reads the database, so any process gives the figures of the whole fleet."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace
from typing import Any, NamedTuple

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import ImproperlyConfigured
from django.db import Error, connections, transaction
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_variables
from django.views.decorators.http import require_safe

from . import health
from ._core import extras
from .health import Count
from .models import Node

__all__ = ["view"]

_OUTCOMES = ("done", "failed", "dead", "cancelled", "deferred", "missed")
#: `health.check` lists no more long runs than this, so a count that reaches it is a lower bound.
_MOST_LONG_RUNS = 20


class _Gauge(NamedTuple):
    name: str
    help: str
    #: One value, or one for each value of the label.
    values: float | Count | Mapping[str, float | Count]
    label: str = ""


@sensitive_variables()
def view(*, token: str) -> Callable[[HttpRequest], HttpResponse]:
    """A view for a scraper that sends `Authorization: Bearer <token>`. It answers while the database is down."""
    extras.require("prometheus_client", "metrics")
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token := token.strip()):
        raise ImproperlyConfigured(
            "The token of metrics.view must be text: ASCII, not empty, and with no spaces. "
            "Make one with secrets.token_urlsafe()."
        )

    @sensitive_variables()
    def scrape(request: HttpRequest) -> HttpResponse:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and constant_time_compare(given.strip(), token):
            return HttpResponse(*render())
        refusal = "Send the header Authorization: Bearer <token>.\n"
        return HttpResponse(refusal, "text/plain", status=401, headers={"WWW-Authenticate": "Bearer"})

    # Looking for a user, and beginning the request's transaction, would each need the database.
    guarded = login_not_required(never_cache(require_safe(scrape)))
    for alias in connections:
        guarded = transaction.non_atomic_requests(using=alias)(guarded)
    return guarded


def render(tenant: str | None = None) -> tuple[bytes, str]:
    """The body of a scrape, and its content type. With `tenant`, only that tenant's work is counted."""
    prometheus = extras.require("prometheus_client", "metrics")
    families = _read(tenant)
    body = prometheus.generate_latest(SimpleNamespace(collect=lambda: families))
    return body, "text/plain; version=0.0.4; charset=utf-8"


def _read(tenant: str | None) -> list[Any]:
    report = health.check(tenant)
    if report.checked_at is not None:
        with suppress(Error):  # the database may go away after the check
            gauges = [*_verdict(healthy=report.ok, database_up=True), *_gauges(report, tenant)]
            return [*_families(gauges), *_counters(health.totals("all", tenant))]
    # Nothing else is sent: zeros would say that the queues are empty, and that the counters were reset.
    return _families(list(_verdict(healthy=False, database_up=False)))


def _verdict(*, healthy: bool, database_up: bool) -> Iterator[_Gauge]:
    yield _Gauge("healthy", "1 if the health check passes.", healthy)
    yield _Gauge("database_up", "1 if the database could be read.", database_up)


def _gauges(report: health.Report, tenant: str | None) -> Iterator[_Gauge]:
    roles = Counter(node.role for node in report.nodes)
    yield _Gauge("leader_alive", "1 if a node leads.", report.leader is not None)
    yield _Gauge("nodes", "Live processes.", {role: roles[role] for role in Node.Role.values}, "role")
    yield _Gauge("tick_lag_seconds", "How long a due job has waited for the tick.", _seconds(report.tick_lag))
    yield from _queues(report)
    ages = [run.age for run in report.long_runs]
    long_runs = Count(len(ages), exact=len(ages) < _MOST_LONG_RUNS)
    yield _Gauge("long_runs", "Events that have been running for longer than STALL_AFTER.", long_runs)
    yield _Gauge("long_run_oldest_age_seconds", "How long the oldest has run.", _seconds(max(ages, default=None)))
    yield _Gauge("outcomes_last_hour", "Events done and dead, and failed attempts.", _outcomes(tenant), "outcome")
    yield _Gauge("dead_jobs", "Jobs whose schedule cannot be read.", report.dead_jobs)
    yield _Gauge("dead_events", "Events that are out of attempts.", report.dead_events)
    parked = report.parked
    yield _Gauge("parked_notifications", "Notifications that wait for their recipient.", parked.count)
    yield _Gauge("parked_notifications_old", "Parked notifications that have waited long.", parked.old)
    yield _Gauge("parked_oldest_age_seconds", "Age of the oldest parked notification.", _seconds(parked.oldest_age))


def _queues(report: health.Report) -> Iterator[_Gauge]:
    queues = {queue.name: queue for queue in report.queues}
    ages = {name: _seconds(queue.oldest_age) for name, queue in queues.items()}
    # By queue and not by topic, which a site may build from ids without limit.
    unhandled = dict.fromkeys(queues, Count())
    for topic in report.unhandled_topics:
        unhandled[topic.queue] += topic.depth
    yield _Gauge("queue_depth", "Pending events whose time has come.", {n: q.depth for n, q in queues.items()}, "queue")
    yield _Gauge("queue_oldest_age_seconds", "How long the oldest of them has waited.", ages, "queue")
    yield _Gauge("queue_running", "Running events.", {n: q.running for n, q in queues.items()}, "queue")
    yield _Gauge("queue_workers", "Live worker processes.", {n: q.workers for n, q in queues.items()}, "queue")
    yield _Gauge("queue_unhandled", "Ready events whose topic has no handler.", unhandled, "queue")


def _outcomes(tenant: str | None) -> dict[str, Count]:
    buckets = health.outcomes("hour", tenant)
    return {name: sum((getattr(bucket, name) for bucket in buckets), Count()) for name in ("done", "failed", "dead")}


def _families(gauges: list[_Gauge]) -> list[Any]:
    family = extras.require("prometheus_client.core", "metrics").GaugeMetricFamily
    capped = family("durable_sched_count_capped", "1 if counting stopped early, at a lower bound.", labels=["metric"])
    families = []
    for gauge in gauges:
        values = gauge.values if isinstance(gauge.values, Mapping) else {"": gauge.values}
        name = f"durable_sched_{gauge.name}"
        families.append(family(name, gauge.help, labels=[gauge.label] if gauge.label else []))
        for label, value in values.items():
            families[-1].add_metric([label], value.value if isinstance(value, Count) else value)
        if counts := [value for value in values.values() if isinstance(value, Count)]:
            capped.add_metric([name], not all(count.exact for count in counts))
    return [*families, capped]


def _counters(totals: Sequence[health.Totals]) -> list[Any]:
    core, labels = extras.require("prometheus_client.core", "metrics"), ["topic", "queue"]
    outcomes = core.CounterMetricFamily(
        "durable_sched_outcomes", "How attempts ended, and events that were missed.", labels=[*labels, "outcome"]
    )
    run_time = core.HistogramMetricFamily("durable_sched_run_seconds", "How long attempts ran.", labels=labels)
    wait = core.HistogramMetricFamily("durable_sched_wait_seconds", "How long attempts waited to start.", labels=labels)
    for each in totals:
        # Zeros too: `increase` cannot see the first failure of a series that begins with it.
        for outcome in _OUTCOMES:
            outcomes.add_metric([each.topic, each.queue, outcome], getattr(each, outcome))
        for family, times in ((run_time, each.run_time), (wait, each.wait)):
            buckets = [(str(float(bound)), count) for bound, count in times.within.items()]
            family.add_metric([each.topic, each.queue], [*buckets, ("+Inf", times.attempts)], times.seconds)
    return [outcomes, run_time, wait]


def _seconds(duration: timedelta | None) -> float:
    return duration.total_seconds() if duration else 0
