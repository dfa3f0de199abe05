"""The inbox as server-sent events.

`Last-Event-ID` is ignored, because a lower id can commit after a higher one. Instead, every connection starts with
all the notifications that the user has not acknowledged.
"""

import asyncio
import random
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager

from asgiref.sync import SyncToAsync, sync_to_async
from django.db import connections
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse

from .. import notifications
from .._present import paging
from ..models import ParkedNotification
from . import _json, _results, _watcher

MEDIA_TYPE = "text/event-stream"
#: Seconds. A stream ends by itself, so that a user who has signed out or was deactivated does not keep it.
LIFETIME = 300.0
#: Seconds. Proxies close a connection that stays silent.
KEEP_ALIVE = 15.0
#: How many requests of one process may be opening a stream, and so using the database, at once.
OPENING_AT_ONCE = 8
# Milliseconds until the browser comes back. Each stream draws its own, so that those of a server that restarts do not
# all return together.
_RECONNECT_AFTER = (1000, 5000)
_POLL_AFTER = (750, 1250)
_HEADERS = {
    "Cache-Control": "no-transform",
    "X-Accel-Buffering": "no",  # nginx
    "Content-Encoding": "identity",  # GZipMiddleware
}

_opening = threading.BoundedSemaphore(OPENING_AT_ONCE)


@contextmanager
def slot_to_open() -> Iterator[None]:
    """Wait for one of the `OPENING_AT_ONCE` slots to use the database, and hold no connection before or after it.

    Under ASGI each request has a thread, and so a connection, of its own, and nothing else limits how many there are.
    """
    _close_connections()  # a middleware may have opened one
    with _opening:
        try:
            yield
        finally:
            _close_connections()


def respond(recipient: str, *, stay_open: bool) -> HttpResponseBase:
    """Under WSGI an open stream would occupy a worker, so there it ends at once and the browser comes back."""
    parked, _ = paging.page(notifications.pending(recipient), _watcher.BATCH)
    opening = b"retry: %d\n\n" % random.randint(*(_RECONNECT_AFTER if stay_open else _POLL_AFTER)) + _encode(parked)
    if not stay_open:
        return HttpResponse(opening, MEDIA_TYPE, headers=_HEADERS)
    return StreamingHttpResponse(_follow(recipient, opening, {row.pk for row in parked}), MEDIA_TYPE, headers=_HEADERS)


async def _follow(recipient: str, opening: bytes, sent: set[int]) -> AsyncIterator[bytes]:
    await _release_request_thread()
    yield opening
    del opening
    clock = asyncio.get_running_loop().time
    # Random, or the streams that were opened together after a restart would always reconnect together.
    ends_at = clock() + LIFETIME * random.uniform(0.8, 1)
    with _watcher.watching(recipient, sent) as watch:
        while (left := ends_at - clock()) > 0:
            yield _encode(await watch.news(timeout=min(left, KEEP_ALIVE))) or b":\n\n"


def _encode(rows: Iterable[ParkedNotification]) -> bytes:
    shown = _results.NotificationSerializer(rows, many=True).data
    return "".join(f"id: {row['id']}\ndata: {_json.dumps(row)}\n\n" for row in shown).encode()


def _close_connections() -> None:
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:  # the transaction of a middleware, or of a site's test
            connection.close()


async def _release_request_thread() -> None:
    """End the thread that ran this request's middleware and authentication, and close its connections.

    Django keeps both until the response ends. asgiref has no call for this, but starts another thread on demand.
    """
    context = SyncToAsync.thread_sensitive_context.get(None)
    if context is None or getattr(context, "_executor", None):
        return  # the thread is someone else's, such as a test's
    await sync_to_async(connections.close_all)()
    if executor := SyncToAsync.context_to_thread_executor.pop(context, None):
        executor.shutdown(wait=False)
