"""One attempt at one event: `start`, `invoke`, `finish`. Threads, async tasks and simulations all take these steps."""

import inspect
import logging
import random
from contextvars import Context
from datetime import timedelta
from typing import Any

from asgiref.sync import async_to_sync
from django.core.cache import caches
from django.dispatch import Signal

from .. import codec, signals, tracebacks, tracing
from ..outbox import Abort, RetryLater
from ..outbox._event import Event, LeaseLost
from ..registry import Handler
from ..store import Database, leases
from ..store.leases import Claim
from . import errors
from .connections import TRANSIENT, Care, persistently

logger = logging.getLogger(__name__)

MAX_BACKOFF = timedelta(hours=1)


def _show_the_cleaned_traceback(record: logging.LogRecord) -> bool:
    # Formatters print `exc_text` in place of the exception, whose message may be huge or pose as a log line.
    record.exc_text = getattr(record, "cleaned_traceback", None)
    return True


logger.addFilter(_show_the_cleaned_traceback)


def clean_context() -> Context:
    """Run each call into the site's code in a copy of it: the active language and time zone live in the context."""
    context = Context()
    context.run(caches.all)  # they live there too, and made now, they keep their connections from call to call
    return context


class Runner:
    """Runs events one after another on the thread that made it, so that none inherits anything from the last."""

    def __init__(self, db: Database) -> None:
        self._db, self.care = db, Care()
        self._context = clean_context()

    def run(self, claim: Claim, handler: Handler) -> bool:
        """True: the event succeeded, and the caller is to acknowledge it."""
        unacknowledged = self._context.copy().run(self._run, claim, handler)
        if not unacknowledged:
            self.care.tidy()  # after the signals' receivers
        return unacknowledged

    def _run(self, claim: Claim, handler: Handler) -> bool:
        if (event := start(self._db, claim, handler)) is None:
            return False
        error = invoke(self._db, handler, event)
        if self.care.tidy() and error is None:
            error = errors.HandlerStopped("the handler left a transaction open, and it was rolled back")
        if error is None and can_wait(handler):
            return True
        finish(self._db, handler, event, error)
        return False


def event_of(db: Database, claim: Claim, atomic: bool = False) -> Event:
    text = claim.payload if claim.payload is not None else persistently(db, lambda: leases.payload_text(db, claim))
    return Event(claim, codec.decode(text), atomic)


def start(db: Database, claim: Claim, handler: Handler) -> Event | None:
    """The event to give the handler. None: its payload cannot be read, and it is now dead."""
    event = event_of(db, claim, handler.atomic)
    if isinstance(event.payload, codec.Unreadable):
        finish(db, handler, event, Abort(f"its payload cannot be read: {event.payload.error}"))
        return None
    announce(signals.event_started, event)
    return event


def start_at_once(claim: Claim, handler: Handler) -> Event | None:
    """`start`, if that needs no query and calls no receiver, so that an event loop need not go to a thread."""
    if claim.payload is None or signals.event_started.receivers:
        return None
    payload = codec.decode(claim.payload)
    return None if isinstance(payload, codec.Unreadable) else Event(claim, payload, handler.atomic)


def invoke(db: Database, handler: Handler, event: Event) -> BaseException | None:
    """Call the handler, and return what it raised. Even `sys.exit()` only fails this one event."""
    try:
        if tracing.enabled():
            with span(event):
                _call(db, handler, event)
        else:
            _call(db, handler, event)
    except BaseException as error:
        return error
    return None


def span(event: Event) -> Any:
    return tracing.span(event.topic, str(event.uid), event.attempt, event._context())


def can_wait(handler: Handler) -> bool:
    """Whether a success can be acknowledged a moment later, in one statement with others."""
    return not (handler.atomic or handler.max_attempts == 1 or signals.event_done.receivers)


def finish(db: Database, handler: Handler, event: Event, error: BaseException | None) -> None:
    """Store the outcome, if the lease still holds, and send its signals."""
    if isinstance(error, LeaseLost):
        logger.warning("%r lost its lease, and stored nothing", event)
    elif error is not None:
        _fail(db, event, error, retry_in=_retry_in(handler, event, error))
    elif handler.atomic or persistently(db, lambda: leases.acknowledge(db, [event._claim])):
        announce(signals.event_done, event)
    else:
        logger.warning("%r finished after losing its lease, and may run again", event)


def _fail(db: Database, event: Event, error: BaseException, *, retry_in: timedelta | None) -> None:
    if persistently(db, lambda: record_failure(db, event, error, retry_in)):
        announce_failure(event, dead=retry_in is None)


def record_failure(db: Database, event: Event, error: BaseException, retry_in: timedelta | None) -> bool:
    described = tracebacks.describe(error)
    ours = leases.fail(db, event._claim, described, reason=described["error"], retry_in=retry_in)
    outcome = "it is dead" if retry_in is None else f"retrying in {retry_in.total_seconds():.1f} s"
    logger.log(
        logging.ERROR if retry_in is None else logging.WARNING,
        "%r failed with %r; %s",
        event,
        described["error"],
        outcome if ours else "it is no longer this worker's",
        exc_info=error if error.__traceback__ else None,
        extra={"cleaned_traceback": tracebacks.for_a_log(described["traceback"])} if error.__traceback__ else None,
    )
    return ours


def announce_failure(event: Event, *, dead: bool) -> None:
    announce(signals.event_failed, event)
    if dead:
        announce(signals.event_dead, event)


def announce(signal: Signal, event: Event) -> None:
    if signal.receivers:
        signal.send_robust(Event, event=event)  # it logs a receiver's error


def _call(db: Database, handler: Handler, event: Event) -> None:
    if handler.atomic:
        if error := persistently(db, lambda: _call_atomically(db, handler, event)):
            raise error
    elif handler.is_async:
        async_to_sync(wait_for)(handler, event)
    else:
        _refuse_unfinished(handler.function(event))


async def wait_for(handler: Handler, event: Event) -> None:
    result: Any = handler.function(event)
    await result


def _call_atomically(db: Database, handler: Handler, event: Event) -> Exception | None:
    """Raises a transient error only if the transaction could not begin, which is no fault of the event's."""
    began = False
    try:
        with db.transaction():
            began = True
            _refuse_unfinished(handler.function(event))
            if not leases.acknowledge(db, [event._claim]):
                raise LeaseLost
    except TRANSIENT as error:
        if not began:
            raise
        return error
    return None


def _refuse_unfinished(result: Any) -> None:
    # An async function behind a plain decorator returns before its work has begun. That must not count as done.
    if result is not None and (inspect.iscoroutine(result) or inspect.isgenerator(result)):
        result.close()
        raise TypeError("the handler returned a coroutine or a generator. Declare it with async def, or do not yield.")


def _retry_in(handler: Handler, event: Event, error: BaseException) -> timedelta | None:
    if isinstance(error, Abort) or event.attempt >= handler.max_attempts:
        return None
    if isinstance(error, RetryLater):
        return error.after
    # Jitter only adds, so `backoff` is the least that an event waits.
    seconds = handler.backoff.total_seconds() * 2 ** min(event.attempt - 1, 40) * random.uniform(1, 1.2)
    return timedelta(seconds=min(seconds, max(MAX_BACKOFF, handler.backoff).total_seconds()))
