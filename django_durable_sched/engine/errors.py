"""Events keep the dotted paths of these classes in their `errors`, so none may move."""

from django.db import OperationalError

from .._core.tracebacks import Explained
from ..outbox.control import Cancelled, Interrupted


class HandlerStopped(Explained):
    """An attempt that ended without raising anything: it crashed, ran out of time or lost its lease."""


class TimedOut(KeyboardInterrupt):
    """Raised in a handler whose time is up.

    A `KeyboardInterrupt`, because for that psycopg cancels its statement, so that a `finally` can use the connection.
    """


class CancelledBySignal(Cancelled, KeyboardInterrupt):
    """Raised in a cancelled handler that has a process to itself. A `KeyboardInterrupt`, as `TimedOut` is."""


class InterruptedBySignal(Interrupted, KeyboardInterrupt):
    """The same, when its node must stop."""


class NoConnection(OperationalError):
    """A handler could not connect to a database, or was not let to, which is no fault of its event."""

    def __init__(self, message: str, alias: str = "") -> None:
        super().__init__(message)
        self.alias = alias
