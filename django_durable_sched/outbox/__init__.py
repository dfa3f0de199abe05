"""Publish an event in your own transaction, and have a handler run it after the commit."""

from typing import TYPE_CHECKING

from .._core import lazy
from .._core.limits import Concurrency, Rate
from ._failed import EventFailed, WaitTimedOut
from ._handlers import Abort, RetryLater, Snooze, handler
from .control import Cancelled, Interrupted

if TYPE_CHECKING:
    from ._call import Call
    from ._debounce import Debounce
    from ._event import Event, current_event
    from ._manage import cancel, cancel_many, find, hurry, repair, retry, retry_many
    from ._pauses import Pause, pause, pauses, resume
    from ._publish import apublish, publish, publish_calls, publish_many
    from ._waiting import Reason, why_waiting
    from ._workflows import Step, resolve, steps
else:
    __getattr__ = lazy.exports(
        __name__, "._call", "._publish", "._workflows", "._event", "._manage", "._pauses", "._waiting"
    )

__all__ = ["Abort", "Event", "RetryLater", "Snooze", "apublish", "handler", "publish", "publish_many"]
__all__ += ["Call", "Cancelled", "EventFailed", "Interrupted", "current_event", "publish_calls"]
__all__ += ["Step", "WaitTimedOut", "resolve", "steps"]
__all__ += ["Concurrency", "Debounce", "Pause", "Rate", "pause", "pauses", "resume"]
__all__ += ["Reason", "cancel", "cancel_many", "find", "hurry", "repair", "retry", "retry_many", "why_waiting"]
