"""Threads for the site's code. Unlike those of `concurrent.futures`, one that hangs cannot keep the process alive."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from .sessions import IDLE_AFTER, Sessions, clean_context

_Item = TypeVar("_Item")


class ThreadPool(Generic[_Item]):
    """Calls `run` for each item, in a clean context.

    With a `size`, at most that many threads start, and they stay. With none, each item gets a thread at once, and
    idle threads end.
    """

    def __init__(self, name: str, run: Callable[[_Item, Sessions], None], size: int | None = None) -> None:
        self._name, self._run, self._size = name, run, size
        self._queue: SimpleQueue[_Item | None] = SimpleQueue()
        # One entry for each item that is queued or running: a counter that threads can lower without the lock.
        self._unfinished: deque[None] = deque()
        self._threads: set[threading.Thread] = set()
        self._lock = threading.Lock()

    def submit(self, items: Sequence[_Item]) -> None:
        with self._lock:
            self._unfinished.extend([None] * len(items))
            for item in items:
                self._queue.put(item)
            self._start_threads()

    def __len__(self) -> int:
        return len(self._unfinished)

    def withdraw(self) -> list[_Item]:
        """Take back the items that no thread has started."""
        items = []
        with suppress(Empty):
            while item := self._queue.get_nowait():
                items.append(item)
                self._unfinished.pop()
        return items

    def close(self, timeout: float) -> None:
        with self._lock:
            threads = list(self._threads)
        for _ in threads:
            self._queue.put(None)
        for thread in threads:
            thread.join(timeout)

    def _start_threads(self) -> None:
        while len(self._threads) < min(len(self._unfinished), self._size or len(self._unfinished)):
            thread = threading.Thread(target=self._serve, name=f"{self._name}-{len(self._threads)}", daemon=True)
            thread.start()
            self._threads.add(thread)

    def _serve(self) -> None:
        try:
            with closing(Sessions()) as sessions:
                context = clean_context()
                while not sessions.thread_is_unfit and (item := self._next(sessions)):
                    try:
                        context.copy().run(self._run, item, sessions)
                    finally:
                        self._unfinished.pop()
        finally:
            with self._lock:  # however it ends, another takes its place if there is work
                self._threads.discard(threading.current_thread())
                self._start_threads()

    def _next(self, sessions: Sessions) -> _Item | None:
        while True:
            with suppress(Empty):
                return self._queue.get(timeout=IDLE_AFTER)
            if self._size:
                sessions.release()
                return self._queue.get()
            with self._lock:
                if len(self._threads) > len(self._unfinished):
                    self._threads.remove(threading.current_thread())
                    return None
