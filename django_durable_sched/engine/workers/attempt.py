"""One attempt at one event: start it, call its handler, and store the outcome. Every executor takes these steps."""

import inspect
from contextlib import nullcontext
from typing import Any, NamedTuple

from asgiref.sync import async_to_sync

from ... import codec, signals, tracing
from ...outbox import Abort
from ...outbox._event import Event, LeaseLost
from ...registry import Handler
from ...store import Database, leases
from ...store.leases import Claim
from ..processes.backoff import persistently
from ..processes.connections import TRANSIENT
from ..processes.sessions import Guard
from . import outcomes


class Result(NamedTuple):
    #: The event succeeded, and the caller is to acknowledge it.
    unacknowledged: bool = False
    error: BaseException | None = None


_UNACKNOWLEDGED = Result(unacknowledged=True)


def run(db: Database, claim: Claim, handler: Handler, guard: Guard) -> Result:
    """The whole attempt, on this thread."""
    if (event := start(db, claim, handler)) is None:
        return Result()
    error = None
    try:
        with guard():
            error = invoke(db, handler, event)
    except Exception as from_the_guard:
        error = error or from_the_guard
    if error is None and outcomes.can_batch(handler):
        return _UNACKNOWLEDGED
    outcomes.store(db, handler, event, error)
    return Result(error=error)


def event_of(db: Database, claim: Claim, atomic: bool = False) -> Event:
    text = claim.payload if claim.payload is not None else persistently(db, lambda: leases.payload_text(db, claim))
    return Event(claim, codec.decode(text), atomic)


def start(db: Database, claim: Claim, handler: Handler) -> Event | None:
    """The event to give the handler. None: its payload cannot be read, and it is now dead."""
    event = event_of(db, claim, handler.atomic)
    if isinstance(event.payload, codec.Unreadable):
        outcomes.store(db, handler, event, Abort(f"its payload cannot be read: {event.payload.error}"))
        return None
    outcomes.announce(signals.event_started, event)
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
            with _span(event):
                _call(db, handler, event)
        else:
            _call(db, handler, event)
    except BaseException as error:
        return error
    return None


async def invoke_async(handler: Handler, event: Event) -> BaseException | None:
    try:
        with _span(event) if tracing.enabled() else nullcontext():
            await _await(handler, event)
    except BaseException as error:
        return error
    return None


def _span(event: Event) -> Any:
    return tracing.span(event.topic, str(event.uid), event.attempt, event._context())


def _call(db: Database, handler: Handler, event: Event) -> None:
    if handler.atomic:
        if error := persistently(db, lambda: _call_atomically(db, handler, event)):
            raise error
    elif handler.is_async:
        async_to_sync(_await)(handler, event)
    else:
        _refuse_unfinished(handler.function(event))


async def _await(handler: Handler, event: Event) -> None:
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
