"""The event loop on which async handlers overlap their waits.

Each running handler has a place of its own: a thread for its ORM and other `sync_to_async` calls, and that thread's
connections. So it shares a session with no other, as under Django's ASGI handler. Neither exists until it is used.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from heapq import heappop, heappush
from time import monotonic
from typing import Any

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async

from ....store import Database
from ...processes.heartbeat import beat_seconds
from ...processes.sessions import IDLE_AFTER, Sessions, clean_context
from .. import attempt, outcomes
from ..claiming.work import Work
from ..outcomes import UNSTARTED, Outcome
from .base import Executor

#: How many async handlers one process runs at once.
AT_ONCE = 100


class _Place(ThreadPoolExecutor):
    def __init__(self, *, extra: bool) -> None:
        super().__init__(1, "async handler", initializer=self._begin)
        self._extra, self._sessions = extra, list[Sessions]()
        #: Its thread has run something since it was last cleaned.
        self.used = False
        self.refused = False
        self.idle_timer: asyncio.TimerHandle | None = None
        # By default all of a process's `sync_to_async` calls queue for one thread, and so behind the slowest of them.
        self.context, key = clean_context(), ThreadSensitiveContext()
        self.context.run(SyncToAsync.thread_sensitive_context.set, key)
        SyncToAsync.context_to_thread_executor[key] = self

    @property
    def has_a_thread(self) -> bool:
        return bool(self._sessions)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self.used = True
        return super().submit(fn, *args, **kwargs)

    async def clean(self) -> None:
        if self.used:
            self.used = False
            await asyncio.wrap_future(super().submit(lambda: self._sessions[0].clean()))

    def release(self) -> None:
        for sessions in self._sessions:
            super().submit(sessions.release)

    def close(self) -> None:
        for sessions in self._sessions:
            super().submit(sessions.close)
        self.shutdown()

    def _begin(self) -> None:
        self._sessions.append(Sessions(extra=self._extra))


class EventLoopExecutor(Executor):
    def __init__(self, db: Database, threads: int, wake: Callable[[], None]) -> None:
        super().__init__(db, AT_ONCE, wake)
        self._queue: deque[Work] = deque()
        self._threads = threads
        self._places: list[_Place] = []
        # The lowest is taken first, so that the others' connections fall idle and are closed.
        self._free = list(range(AT_ONCE))
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._serve, name="async handlers", daemon=True)
        self._closing = False

    @property
    def short_of_connections(self) -> bool:
        return any(place.refused for place in self._places[: self._threads])

    def close(self) -> None:
        if self._loop and not self.load:
            self._closing = True
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(timeout=1)

    def _withdraw(self) -> Iterator[Work]:
        with suppress(IndexError):
            while True:
                yield self._queue.popleft()

    def _start(self, batch: Sequence[Work]) -> None:
        self._queue.extend(batch)
        self._loop = self._loop or asyncio.new_event_loop()
        if self._thread.ident is None:
            self._thread.start()
        self._loop.call_soon_threadsafe(self._start_tasks)

    def _serve(self) -> None:
        loop = self._loop
        assert loop
        while not self._closing:  # a handler may stop the loop too
            # sys.exit() in a task that a handler started comes out here. The handler sees it when it awaits that task.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
        for task in self._tasks.copy():  # they only keep a place empty
            task.cancel()
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()
        for place in self._places:
            place.close()

    def _start_tasks(self) -> None:
        assert self._loop
        while self._free:
            try:
                work = self._queue.popleft()
            except IndexError:  # not a test for emptiness first: the worker's loop may withdraw the last in between
                return
            if (number := heappop(self._free)) == len(self._places):
                self._places.append(_Place(extra=number >= self._threads))
            place = self._places[number]
            task = place.context.run(self._loop.create_task, self._serve_one(work, place))
            self._tasks.add(task)
            task.add_done_callback(partial(self._task_ended, number))

    def _task_ended(self, number: int, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        heappush(self._free, number)
        self._start_tasks()

    async def _serve_one(self, work: Work, place: _Place) -> None:
        work.started_at = started = monotonic()
        if place.idle_timer:
            place.idle_timer.cancel()
        try:
            outcome = UNSTARTED if started > work.start_by else await self._run(work, place)
            await place.clean()  # after signal receivers and log handlers
        except BaseException as error:
            await sync_to_async(self._broke)(work, error)
            return
        finally:
            if place.has_a_thread:
                place.idle_timer = asyncio.get_running_loop().call_later(IDLE_AFTER, place.release)
        if outcome.refused_by is None:
            self._end(work, outcome, 0 if outcome is UNSTARTED else monotonic() - started)
            return
        with self._out_of_service(work, outcome):
            place.refused = True
            await asyncio.sleep(beat_seconds())
            place.refused = False

    async def _run(self, work: Work, place: _Place) -> Outcome:
        claim, handler = work.claim, work.handler
        event = attempt.start_at_once(claim, handler, work) or await sync_to_async(attempt.start)(
            self.db, work.claims, handler, work, work.start_by
        )
        if isinstance(event, Outcome):
            return event
        work.interrupt = partial(asyncio.get_running_loop().call_soon_threadsafe, event._cancel_task)
        if work.cancelled or work.interrupted:  # since it started, and before there was anything to interrupt
            work.interrupt()
        error = await attempt.invoke_async(handler, event)
        work.interrupt = None
        await place.clean()
        if outcomes.is_plain_success(handler, error):
            return outcomes.done(event)
        return await sync_to_async(attempt.conclude)(self.db, handler, event, error)
