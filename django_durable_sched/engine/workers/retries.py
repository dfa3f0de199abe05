"""Whether a failed event is tried again, and when."""

import random
from datetime import timedelta

from ...outbox import Abort, RetryLater
from ...outbox.control import Unreachable
from ...registry import Handler
from ..errors import HandlerStopped

MAX_BACKOFF = timedelta(hours=1)


def delay(handler: Handler, attempt: int, error: BaseException) -> timedelta | None:
    """None: the event is dead."""
    if isinstance(error, Unreachable):
        return error.after
    if isinstance(error, Abort) or attempt >= handler.max_attempts:
        return None
    if isinstance(error, RetryLater):
        return error.after
    if handler.retry_on is not None and not isinstance(error, (HandlerStopped, *handler.retry_on)):
        return None
    # Jitter only adds, so `backoff` is the least that an event waits.
    seconds = handler.backoff.total_seconds() * 2 ** min(attempt - 1, 40) * random.uniform(1, 1.2)
    return timedelta(seconds=min(seconds, max(MAX_BACKOFF, handler.backoff).total_seconds()))
