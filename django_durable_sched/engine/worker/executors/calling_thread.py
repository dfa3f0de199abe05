"""Running events one by one on the caller's thread, where other threads could not see its transaction."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import copy_context
from time import monotonic

from django.core.exceptions import SynchronousOnlyOperation
from django.db import connections

from ....outbox.control import Control, Progress
from ....store import Database
from ....store.queue import cancellations, endings
from ....store.queue.claim import Claim
from ...processes.guards import as_if_committing, running_hooks
from .. import attempt, writer
from ..claiming.work import Work
from ..controls import PROGRESS_EVERY
from ..outcomes import NOTHING, UNSTARTED, Outcome
from .base import Executor


class CallingThreadExecutor(Executor):
    """It records no run times, so nothing is claimed in batches. `on_attempt` is given what each handler raised."""

    def __init__(self, db: Database, on_attempt: Callable[[BaseException | None], None]) -> None:
        super().__init__(db, 1, lambda: None)
        self._on_attempt = on_attempt
        self.calls = 0

    def close(self) -> None:
        pass

    def _start(self, batch: Sequence[Work]) -> None:
        waiting = deque(batch)
        try:
            while waiting:
                self._on_attempt(self._run(waiting.popleft()))
        finally:
            for work in waiting:
                self._finish(work, UNSTARTED)

    def _run(self, work: Work) -> BaseException | None:
        outcome, control = NOTHING, _Direct(self.db, work.claims)
        try:
            outcome, error = copy_context().run(attempt.run, self.db, work.claims, work.handler, self._guard, control)
        finally:
            self._finish(work, outcome)
        return error

    def _finish(self, work: Work, outcome: Outcome) -> None:
        try:
            # Stored now, because `on_attempt` may raise the error in a test.
            writer.write(self.db, [(work, outcome, monotonic() - work.claimed_at)], wait=True)
        finally:
            self._end(work, NOTHING._replace(unhandled=outcome.unhandled))

    def _withdraw(self) -> list[Work]:
        return []

    def _guard(self) -> AbstractContextManager[None]:
        self.calls += 1
        return as_if_committing()


class _Direct(Control):
    """No loop runs beside the handler, so it reads and writes for itself. An async one cannot, and does without."""

    def __init__(self, db: Database, claims: Sequence[Claim]) -> None:
        self._db, self._claims, self._write_at = db, claims, 0.0

    def ask(self) -> bool:
        with suppress(SynchronousOnlyOperation):
            self.cancelled = self.cancelled or cancellations.any_requested(self._db, [each.id for each in self._claims])
        return self.cancelled

    @contextmanager
    def running_hooks(self) -> Iterator[None]:
        before = {
            each: len(each.run_on_commit) for each in connections.all(initialized_only=True) if each.in_atomic_block
        }
        try:
            with ExitStack() as stack:
                for connection in before:
                    stack.enter_context(running_hooks(connection.alias))
                yield
        finally:
            for connection, count in before.items():
                del connection.run_on_commit[count:]  # or the executor's own block would run them again

    def report(self, progress: Progress) -> None:
        if monotonic() < self._write_at:
            return
        self._write_at = monotonic() + PROGRESS_EVERY
        with suppress(SynchronousOnlyOperation):
            if len(self._claims) == 1:  # a batch's is stored with its outcome
                endings.store_progress(self._db, self._claims, [endings.Kept(progress=progress)])
        self.ask()
