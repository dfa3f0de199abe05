"""Storing how an attempt ended, logging it and sending its signals."""

import logging
from datetime import timedelta

from django.dispatch import Signal

from ... import signals, tracebacks
from ...outbox._event import Event, LeaseLost
from ...registry import Handler
from ...store import Database, leases
from ..processes.backoff import persistently
from . import retries

logger = logging.getLogger(__name__)


def _show_the_cleaned_traceback(record: logging.LogRecord) -> bool:
    # Formatters print `exc_text` in place of the exception, whose message may be huge or pose as a log line.
    record.exc_text = getattr(record, "cleaned_traceback", None)
    return True


logger.addFilter(_show_the_cleaned_traceback)


def can_batch(handler: Handler) -> bool:
    """Whether a success can be acknowledged a moment later, in one statement with others."""
    return not (handler.atomic or handler.max_attempts == 1 or signals.event_done.receivers)


def store(db: Database, handler: Handler, event: Event, error: BaseException | None) -> None:
    """Store the outcome, if the lease still holds, and send its signals."""
    if isinstance(error, LeaseLost):
        logger.warning("%r lost its lease, and stored nothing", event)
    elif error is not None:
        retry_in = retries.delay(handler, event.attempt, error)
        if persistently(db, lambda: record_failure(db, event, error, retry_in)):
            announce_failure(event, dead=retry_in is None)
    elif handler.atomic or persistently(db, lambda: leases.acknowledge(db, [event._claim])):
        announce(signals.event_done, event)
    else:
        logger.warning("%r finished after losing its lease, and may run again", event)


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
