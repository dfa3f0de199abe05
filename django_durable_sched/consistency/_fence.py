"""Waiting until a database shows a receipt's write and the work of its events' handlers."""

import asyncio
import logging
import time
from dataclasses import dataclass, replace
from datetime import timedelta

from asgiref.sync import sync_to_async
from django.db import Error

from .._core import validate
from ..store import database, replication
from ..store.replication import OpenEvent
from . import _visit
from ._proof import caught_up, holds
from ._receipt import WriteReceipt, checked
from ._servers import known_alias, open_events, standing
from ._take import take

logger = logging.getLogger("django_durable_sched.consistency")


@dataclass(frozen=True)
class ProjectionMissing:
    """These events are not done."""

    event_ids: tuple[int, ...]

    def __str__(self) -> str:
        return f"These events are not done: {', '.join(map(str, self.event_ids))}."


@dataclass(frozen=True)
class FenceTimedOut:
    """Database `using` did not show the write, which was at least `lag_ms` old by then."""

    using: str
    lag_ms: int

    def __str__(self) -> str:
        return f"Database {self.using!r} did not show the write after {self.lag_ms:,} ms."


@dataclass(frozen=True)
class FenceOutcome:
    """The result of `wait_for_fence`. It is true if the database showed all that the receipt asks for."""

    cleared: bool
    warning: ProjectionMissing | FenceTimedOut | None = None

    def __bool__(self) -> bool:
        return self.cleared


def wait_for_fence(
    receipt: WriteReceipt,
    *,
    using: str | None = None,
    timeout: validate.Duration = 1.0,
    poll: validate.Duration = 0.025,
) -> FenceOutcome:
    """Wait until `using` has the receipt's write and shows its events done, or say what is missing.

    Without `using` it waits on the primary, where the rest of the request then reads.
    """
    fence = Fence(receipt, using, timeout, poll)
    while (outcome := fence.poll()) is None:
        time.sleep(fence.pause())
    return outcome


async def await_for_fence(
    receipt: WriteReceipt,
    *,
    using: str | None = None,
    timeout: validate.Duration = 1.0,
    poll: validate.Duration = 0.025,
) -> FenceOutcome:
    """`wait_for_fence` for async code. It holds no thread while it waits."""
    fence = Fence(receipt, using, timeout, poll)
    while (outcome := await sync_to_async(fence.poll)()) is None:
        await asyncio.sleep(fence.pause())
    return outcome


class Fence:
    def __init__(
        self, receipt: WriteReceipt, using: str | None, timeout: validate.Duration = 0, poll: validate.Duration = 1
    ) -> None:
        self.receipt = checked(receipt)
        self.primary = replication.primary_alias()
        self.using = self.primary if using is None else known_alias(using)
        self.poll_interval = validate.duration(poll, "poll", zero=False).total_seconds()
        self.started = time.monotonic()
        self.timeout = validate.duration(timeout, "timeout").total_seconds()
        self.age, self.paused = timedelta(0), 0.0
        if receipt and self.using == self.primary and (visit := _visit.current.get()):
            # A replica that has the write may still lack what its handlers wrote.
            visit.primary_only = True

    def pause(self) -> float:
        seconds = max(0.0, min(self.poll_interval, self.timeout - self._waited()))
        self.paused += seconds
        return seconds

    def _waited(self) -> float:
        # The pauses count too, because a test that freezes the time may freeze monotonic() with it.
        return max(time.monotonic() - self.started, self.paused)

    def poll(self) -> FenceOutcome | None:
        """Check once. Returns None if the fence has not cleared, but still may."""
        if not self.receipt:
            return FenceOutcome(True)
        if self.receipt._rolled_back:
            return FenceOutcome(False, ProjectionMissing(self.receipt._rolled_back))
        missing, failure = None, None
        try:
            missing = self._missing()
        except Error as error:
            failure = error
        if missing == []:
            return FenceOutcome(True)
        hopeless = any(event.finished_at for event in missing or ())
        if not hopeless and self._waited() < self.timeout:
            return None
        if missing:
            return FenceOutcome(False, ProjectionMissing(tuple(event.id for event in missing)))
        if failure:
            logger.warning("A fence could not read database %r: %r", self.using, failure)
        lag = max(self.age.total_seconds(), self._waited())
        return FenceOutcome(False, FenceTimedOut(self.using, round(lag * 1000)))

    def _missing(self) -> list[OpenEvent] | None:
        """The events that are not done. None: the write itself is not there."""
        db = database()
        if db.alias not in (self.primary, self.using) and self.receipt._has_events:
            # The events live in another database, so `using` has no row that says how far their handlers got.
            # Once they are done there, a new position on the primary covers all that they wrote.
            if missing := open_events(self.receipt, db.alias):
                return missing
            self.receipt = replace(self.receipt, event_ids=(), _span=None).merge(take())
        # Check the position first, in a statement of its own. A missing row counts as done and pruned, so a replica
        # that has not yet replayed the event's INSERT would otherwise clear the fence.
        if not (self.using == db.alias != self.primary or self._has_write()):
            return None
        return open_events(self.receipt, self.using)

    def _has_write(self) -> bool:
        server = standing(self.using)
        if self.receipt.written_at:
            self.age = server.at - self.receipt.written_at
        if not caught_up(server, self.receipt):
            return False
        if server.standby:
            if [position.timeline for position in self.receipt._positions] == [server.receiving]:
                return True
            # After a failover, a standby can pass this position without the write. Ask the primary if it survived.
            server, standby = standing(self.primary), server
            if not (standby.position and server.position and standby.position.timeline <= server.position.timeline):
                return False
        return not server.standby and all(holds(server, position) for position in self.receipt._positions)
