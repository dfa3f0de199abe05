"""Running an ordering key's events back to back: the statement that stores one claims the next, for the same thread.

By way of the worker's loop, each would wait for a sort, a look and a claim. Every outcome is still stored before the
next event starts.
"""

from collections.abc import Callable
from time import monotonic

from django.db import Error

from ... import conf
from ...store import Database, leases, lines
from ..processes.sessions import Sessions
from . import outcomes
from .claiming.lane import Work
from .claiming.plan import may_claim_ahead

#: The line then goes back to the loop, which knows of pauses, newer versions and whose turn it is.
LONGEST = 0.25


class Follower:
    """`unanswered` is given the token of a claim that may have been made, though its statement failed."""

    def __init__(self, db: Database, leased: set[Work], unanswered: Callable[[int], None]) -> None:
        self._db, self._leased, self._unanswered = db, leased, unanswered
        self.enabled = True

    def may_follow(self, work: Work, first: Work) -> bool:
        """`first` is the event of this line that the loop claimed."""
        longest = min(LONGEST, conf.get().poll_interval.total_seconds() / 2)
        plain = may_claim_ahead(work.lane, work.handler) and not work.lane.limits
        return self.enabled and plain and monotonic() < first.claimed_at + longest

    def pass_on(
        self, work: Work, outcome: outcomes.Outcome, seconds: float, sessions: Sessions
    ) -> tuple[outcomes.Outcome, Work | None]:
        """Try to store that an event is done. Return what is left for the loop to store, and the next event."""
        token, now, lease = leases.new_token(), monotonic(), conf.get().worker_lease
        try:
            with sessions:
                ours, claim = lines.pass_on(
                    self._db, work.claim, outcome.kept, seconds, work.lane.key, lease=lease, token=token
                )
        except Error:
            self._unanswered(token)
            return outcome, None
        if claim is None:
            return outcomes.NOTHING if ours else outcome, None  # the loop reports a lease that was lost
        following = Work(claim, work.handler, work.lane, 0, now, now + lease.total_seconds() / 2)
        following.on_progress = work.on_progress
        self._leased.add(following)
        return outcomes.NOTHING, following
