"""The event loop on which async handlers overlap their waits."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial
from time import monotonic

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core.cache import caches
from django.db import connections

from ....outbox._event import Event
from ....store import Database
from ...processes.heartbeat import beat_seconds
from ...processes.sessions import Sessions
from .. import attempt, outcomes
from ..claiming.lane import Work
from ..outcomes import UNSTARTED, Outcome
from .base import Executor

#: How many async handlers one process runs at once.
AT_ONCE = 100


@dataclass
class _SyncThread:
    """A thread, with its connections, on which some of the tasks make their ORM and other `sync_to_async` calls."""

    context: Context
    sessions: Sessions
    #: It found no connection, so until then the other threads are given the work.
    refused_until: float = 0.0
    tasks: int = 0
    #: Its connections may have died while it waited for this batch.
    stale: bool = False


class EventLoopExecutor(Executor):
    def __init__(self, db: Database, threads: int, wake: Callable[[], None]) -> None:
        super().__init__(db, AT_ONCE, wake)
        self._queue: deque[Work] = deque()
        self._sync_thread_count = threads
        self._sync_threads: list[_SyncThread] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._serve, name="async handlers", daemon=True)

    def close(self) -> None:
        if self._loop and not self.load:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(timeout=1)

    def _withdraw(self) -> Iterator[Work]:
        with suppress(IndexError):
            while True:
                yield self._queue.popleft()

    def _start(self, batch: Sequence[Work]) -> None:
        self._queue.extend(batch)
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._thread.start()
        for thread in self._sync_threads:
            thread.stale = True
        self._loop.call_soon_threadsafe(self._start_tasks)

    def _serve(self) -> None:
        loop = self._loop
        assert loop
        for _ in range(self._sync_thread_count):
            self._sync_threads.append(loop.run_until_complete(_open_sync_thread()))
        self._start_tasks()
        while True:
            # sys.exit() in a task that a handler started comes out here. The handler sees it when it awaits that task.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
                break
        for task in self._tasks.copy():  # they only keep a place empty
            task.cancel()
        for thread in self._sync_threads:
            loop.run_until_complete(thread.context.run(loop.create_task, _close(thread.sessions)))
        loop.close()

    def _start_tasks(self) -> None:
        assert self._loop
        now = monotonic()
        while len(self._sync_threads) == self._sync_thread_count and len(self._tasks) < self.size:
            try:
                work = self._queue.popleft()
            except IndexError:  # not a test for emptiness first: the worker's loop may withdraw the last in between
                return
            thread = min(self._sync_threads, key=lambda thread: (thread.refused_until > now, thread.tasks))
            thread.tasks += 1
            task = thread.context.run(self._loop.create_task, self._serve_one(work, thread))
            self._tasks.add(task)
            task.add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._start_tasks()

    async def _serve_one(self, work: Work, thread: _SyncThread) -> None:
        started = monotonic()
        try:
            if thread.stale:
                thread.stale = False
                await _clean(thread.sessions, None)
            if monotonic() > work.start_by:
                self._end(work, UNSTARTED)
                return
            outcome = await self._run(work, thread.sessions)
        except BaseException:
            self._broke(work)
            return
        finally:
            thread.tasks -= 1
        if outcome.refused_by is None:
            self._end(work, outcome, monotonic() - started)
            return
        thread.refused_until = monotonic() + 2 * beat_seconds()
        with self._out_of_service(work, outcome):
            await asyncio.sleep(beat_seconds())

    async def _run(self, work: Work, sessions: Sessions) -> Outcome:
        claim, handler = work.claim, work.handler
        event = attempt.start_at_once(claim, handler, work) or await sync_to_async(attempt.start)(
            self.db, work.claims, handler, work, work.start_by
        )
        if isinstance(event, Outcome):
            return event
        loop = asyncio.get_running_loop()
        work.interrupt = partial(loop.call_soon_threadsafe, event._cancel_task)
        if work.cancelled:  # since it started, and before there was anything to interrupt
            work.interrupt()
        error = await attempt.invoke_async(handler, event)
        work.interrupt = None
        if (plain := outcomes.is_plain_success(handler, error)) and not sessions.touched_by(event):
            return outcomes.done(event)
        await _clean(sessions, event)
        return outcomes.done(event) if plain else await sync_to_async(attempt.conclude)(self.db, handler, event, error)


async def _open_sync_thread() -> _SyncThread:
    # By default all of a process's sync_to_async calls queue for one thread, and so behind the slowest of them.
    # The copy keeps the block's own thread for as long as it exists.
    async with ThreadSensitiveContext():
        caches.all()
        context = copy_context()
    return _SyncThread(context, await context.run(asyncio.create_task, sync_to_async(Sessions)(shared=True)))


@sync_to_async
def _close(sessions: Sessions) -> None:
    sessions.close()
    connections.close_all()


@sync_to_async
def _clean(sessions: Sessions, after: Event | None) -> None:
    sessions.clean(after)
    sessions.check_before_use()
