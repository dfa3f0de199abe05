"""Prometheus metrics. Each scrape reads the database, so any process gives the figures of the whole fleet.

All are gauges: finished events are pruned, so no total that the database holds only ever grows.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import timedelta
from types import SimpleNamespace
from typing import Any, NamedTuple

from . import extras, health
from .health import Count
from .models import Node


class _Gauge(NamedTuple):
    name: str
    help: str
    #: One value, or one for each value of the label.
    values: float | Count | Mapping[str, float | Count]
    label: str = ""


def render(tenant: str | None = None) -> tuple[bytes, str]:
    """The body of a scrape, and its content type. With `tenant`, only that tenant's work is counted."""
    prometheus = extras.require("prometheus_client", "metrics")
    families = _families(list(_gauges(tenant)))
    body = prometheus.generate_latest(SimpleNamespace(collect=lambda: families))
    return body, "text/plain; version=0.0.4; charset=utf-8"


def _gauges(tenant: str | None) -> Iterator[_Gauge]:
    report = health.check(tenant)
    yield _Gauge("healthy", "1 if the health check passes.", report.ok)
    yield _Gauge("database_up", "1 if the database could be read.", report.checked_at is not None)
    if report.checked_at is None:
        return  # zeros would say that the queues are empty
    roles = Counter(node.role for node in report.nodes)
    yield _Gauge("leader_alive", "1 if a node leads.", report.leader is not None)
    yield _Gauge("nodes", "Live processes.", {role: roles[role] for role in Node.Role.values}, "role")
    yield _Gauge("tick_lag_seconds", "How long a due job has waited for the tick.", _seconds(report.tick_lag))
    yield from _queues(report)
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


def _seconds(duration: timedelta | None) -> float:
    return duration.total_seconds() if duration else 0
