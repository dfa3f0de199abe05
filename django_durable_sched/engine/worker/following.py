"""Running an ordering key's events back to back: the statement that stores one claims the next, for the same thread.

By way of the worker's loop, each would wait for a sort, a look and a claim. Every outcome is still stored before the
next event starts.
"""

from collections.abc import Callable
from time import monotonic

from django.db import Error

from ..._core import conf
from ...store import Database
from ...store.queue import batch_members, leases
from ..errors import NoConnection
from ..processes.sessions import Sessions
from . import outcomes
from .claiming.lane import Work
from .claiming.plan import may_claim_ahead

_MOST_LINES = 1000


class Follower:
    """`unanswered` is given the token of a claim that may have been made, though its statement failed."""

    def __init__(self, db: Database, leased: set[Work], unanswered: Callable[[int], None]) -> None:
        self._db, self._leased, self._unanswered = db, leased, unanswered
        self.enabled = True
        self._ended_at: dict[tuple[str, str], float] = {}

    def may_follow(self, work: Work, first: Work) -> bool:
        """`first` is the event of this line that the loop claimed."""
        if not (self.enabled and may_claim_ahead(work.lane, work.handler)) or work.lane.limits:
            return False
        now, line = monotonic(), (work.claim.tenant, work.claim.ordering_key)
        if len(self._ended_at) >= _MOST_LINES:
            self._ended_at.clear()
        # Most keys have one event at a time. For those it would only cost a statement, and a thread's connection.
        before, self._ended_at[line] = self._ended_at.get(line), now
        return before is not None and now < min(before, first.claimed_at) + _longest()

    def pass_on(
        self, work: Work, outcome: outcomes.Outcome, seconds: float, sessions: Sessions
    ) -> tuple[outcomes.Outcome, Work | None]:
        """Try to store that an event is done. Return what is left for the loop to store, and the next event."""
        token, now, lease = leases.new_token(), monotonic(), conf.get().worker_lease
        try:
            with sessions:
                ours, claim = batch_members.pass_on(
                    self._db, work.claim, outcome.kept, seconds, work.lane.key, lease=lease, token=token
                )
        except Error as error:
            if not (isinstance(error, NoConnection) or self._db.gave_up_on_a_lock(error)):
                self._unanswered(token)
            return outcome, None
        if claim is None:
            return outcomes.NOTHING if ours else outcome, None  # the loop reports a lease that was lost
        following = Work(claim, work.handler, work.lane, 0, now, now + lease.total_seconds() / 2)
        following.on_progress = work.on_progress
        self._leased.add(following)
        return outcomes.NOTHING, following


def _longest() -> float:
    """The line then goes back to the loop, which knows of pauses, newer versions and whose turn it is."""
    return min(0.25, conf.get().poll_interval.total_seconds() / 2)
