"""A wait that every worker keeps to, such as the one that an endpoint asks for with a 429."""

from datetime import timedelta
from functools import partial
from hashlib import sha256
from typing import Any

from .. import signals
from ..store import database
from ..store.dialects.base import NO_TIME
from ..store.queue import rates
from ._event import Event

#: After this long with nothing but refusals, nobody is held. Each wait lets only a few events use an attempt, so a
#: backlog for an endpoint that always refuses would otherwise grow for ever.
PATIENCE = timedelta(hours=3)
# Refusals that are closer together than this are one streak. It is more than the longest backoff.
_STREAK_GAP = timedelta(hours=2)


class Cooldown:
    """Three stored timers, as one attempt found them: the `wait`, the `streak` of refusals, and our `patience`."""

    def __init__(self, name: str, event: Event) -> None:
        self._db, self._name, self._event = database(), name, event
        self._read()

    def remaining(self) -> timedelta:
        """How long the event should wait. Zero: it may go ahead."""
        if not (self._left["wait"] and self._left["patience"]):
            return NO_TIME
        # It grows with the streak, or refusals that ask for a second each would rewrite the backlog every second.
        return max(self._left["wait"], (PATIENCE - self._left["patience"]) / 10)

    def start(self, duration: timedelta) -> None:
        """Record a refusal, for which the attempt is about to fail. A longer wait that is under way stands."""
        if not self._db.connection.in_atomic_block:
            self._start(duration)
            return
        # The failure will roll this transaction back, and the signal comes after that. Signals hold their receivers
        # weakly, and the failure's traceback holds us, so nothing is left behind if the signal is never sent.
        self._receiver = partial(self._start_after_failure, duration)
        signals.event_failed.connect(self._receiver)

    def end_streak(self) -> None:
        """Record a success. The wait stands, since the request may have been sent before it began."""
        if self._left["streak"]:
            self._write(streak=NO_TIME)

    def _start_after_failure(self, duration: timedelta, event: Event, **kwargs: Any) -> None:
        if event is self._event:
            signals.event_failed.disconnect(self._receiver)
            self._start(duration)

    def _start(self, duration: timedelta) -> None:
        with self._db.engine_transaction(patient=True):
            self._db.lock(f"cooldown:{self._name}")
            self._read()
            wait = max(duration, self._left["wait"])
            patience = self._left["patience"] if self._left["streak"] else PATIENCE
            self._write(wait=wait, streak=wait + _STREAK_GAP, patience=patience)

    def _read(self) -> None:
        now = self._now = self._db.now()
        timers = {self._allowance(timer): timer for timer in ("wait", "streak", "patience")}
        windows = rates.read(self._db, timers, now)
        self._left = {timer: (windows[stored].free_at(1) or now) - now for stored, timer in timers.items()}

    def _write(self, **timers: timedelta) -> None:
        windows = {}
        for timer, left in timers.items():
            window = windows[self._allowance(timer)] = rates.Window()
            window.add(1, self._now + left)
        rates.write(self._db, windows)

    def _allowance(self, timer: str) -> rates.Allowance:
        return sha256(f"cooldown\0{timer}\0{self._name}".encode()).hexdigest(), ""
