"""Publish an event in your own transaction, and have a handler run it after the commit."""

from typing import TYPE_CHECKING

from .. import _lazy
from ._handlers import Abort, RetryLater, handler

if TYPE_CHECKING:
    from ._event import Event
    from ._manage import cancel, cancel_many, find, repair, retry, retry_many
    from ._publish import apublish, publish, publish_many
    from ._waiting import Reason, why_waiting
else:
    __getattr__ = _lazy.exports(__name__, "._event", "._publish", "._manage", "._waiting")

__all__ = ["Abort", "Event", "RetryLater", "apublish", "handler", "publish", "publish_many"]
__all__ += ["Reason", "cancel", "cancel_many", "find", "repair", "retry", "retry_many", "why_waiting"]
