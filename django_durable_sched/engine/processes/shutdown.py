"""A node's stop, as its handlers see it."""

import threading
from math import inf
from time import monotonic

#: The time that a handler has for its `finally`, before its process is killed.
LAST_WORDS_SECONDS = 5.0


class Shutdown:
    def __init__(self) -> None:
        self._begun = threading.Event()
        #: On the monotonic clock, when to raise `Interrupted` in the handlers that still run.
        self.interrupt_at = inf

    def begin(self, grace: float) -> None:
        self.interrupt_at = min(self.interrupt_at, monotonic() + grace - min(LAST_WORDS_SECONDS, grace / 3))
        self._begun.set()

    def has_begun(self, within: float = 0) -> bool:
        return self._begun.wait(within) if within else self._begun.is_set()
