"""Events keep the dotted paths of these classes in their `errors`, so none may move."""

from ..tracebacks import Explained


class HandlerStopped(Explained):
    """An attempt that ended without raising anything: it crashed, ran out of time or lost its lease."""
