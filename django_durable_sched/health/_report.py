"""What a health check finds."""

import json
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

from .._present.human_time import jsonable
from ..store.monitoring.stats import Count

_NONE = Count()


@dataclass(frozen=True)
class LiveNode:
    """One process of `runscheduler`. `role` is `tick`, `supervisor` or `worker`."""

    id: str
    role: str
    host: str
    pid: int
    version: str
    queues: tuple[str, ...]
    started_at: datetime
    last_seen: datetime


@dataclass(frozen=True)
class Queue:
    name: str
    #: Pending events whose time has come, including those behind another of their ordering group.
    depth: Count
    oldest_age: timedelta | None
    running: int
    workers: int


@dataclass(frozen=True)
class UnhandledTopic:
    """Ready events that no worker of their queue has a handler for."""

    topic: str
    queue: str
    depth: Count
    oldest_age: timedelta | None


@dataclass(frozen=True)
class Parked:
    count: Count = _NONE
    oldest_age: timedelta | None = None
    #: Those parked for over a day, or over half of `NOTIFY_MAX_AGE` if that is less.
    old: Count = _NONE


@dataclass(frozen=True)
class LongRun:
    """An event that has been running for longer than `STALL_AFTER`."""

    id: int
    topic: str
    queue: str
    age: timedelta


@dataclass(frozen=True)
class Report:
    #: One sentence for each reason why work is not getting done.
    problems: tuple[str, ...]
    #: By the database's clock. None: the database could not be read, and the fields below are defaults.
    checked_at: datetime | None = None
    leader: LiveNode | None = None
    nodes: tuple[LiveNode, ...] = ()
    #: How long the job that is longest due has waited for the tick.
    tick_lag: timedelta = timedelta(0)
    queues: tuple[Queue, ...] = ()
    dead_jobs: int = 0
    dead_events: Count = _NONE
    unhandled_topics: tuple[UnhandledTopic, ...] = ()
    parked: Parked = Parked()
    #: The longest first, and 20 at most.
    long_runs: tuple[LongRun, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON: times in ISO 8601, durations in seconds, and each `Count` as its `value` and `exact`."""
        return {"ok": self.ok, **json.loads(json.dumps(asdict(self), default=jsonable))}
