"""The steps of one attempt: giving back those that an earlier attempt finished, and storing new ones.

A step that raises is only remembered. If the handler goes on to another step or wait, it has taken a branch, so the
failure is stored first, and a replay raises it again. It is dropped if the attempt fails with nothing stored after it.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import datetime
from typing import NamedTuple
from uuid import uuid4

from django.db import connections

from .._core import validate
from ..exceptions import InvalidInput
from ..models.workflow import ENDED
from ..store import Database, database
from ..store.dialects.base import in_own_transaction
from ..store.queue.claim import Claim
from ..store.workflows import steps
from ..store.workflows.steps import RowKind, Step
from . import _replayed
from ._handlers import Snooze
from .control import Cancelled, Control, Interrupted, LeaseLost, Suspended

_inside: ContextVar[tuple[int, str] | None] = ContextVar("durable_sched_step", default=None)
#: In an async handler: the task that asks for a step or wait, unless that is the handler's own.
side_task: ContextVar[object] = ContextVar("durable_sched_side_task", default=None)
_CALLS = {"wait": "wait_for", "any": "wait_for_any"} | {kind: kind for kind in ("step", "sleep", "gather", "on_cancel")}


@contextmanager
def transaction(db: Database, control: Control) -> Iterator[None]:
    """Around the site's code. If it cannot begin or commit, that is our failure and not the handler's."""
    with ExitStack() as stack:
        control.persist(lambda: stack.enter_context(db.transaction()))
        yield
        with control.ours():
            stack.close()


class _Failure(NamedTuple):
    row: Step
    #: The step around it.
    inside: str | None
    #: The asyncio tasks that were running beside its own. A step that one of those takes is no branch from it.
    beside: Collection[object]


class Journal:
    def __init__(self, claim: Claim, control: Control, *, atomic: bool) -> None:
        self.db, self.claim, self.control, self._atomic = database(), claim, control, atomic
        self._stored = {} if claim.fresh else control.persist(lambda: steps.read(self.db, claim.id))
        self._used: set[str] = set()
        #: For each step's name: the failures that earlier attempts stored, and the calls that this one has begun.
        self._failures: dict[str, list[Step]] = defaultdict(list)
        self.tries: Counter[str] = Counter()
        for step in (each for each in self._stored.values() if each.kind == "failure"):
            self._failures[step.key].append(step)
        self._has_failures = bool(self._failures)
        self._unstored: list[_Failure] = []
        #: It has finished a step or wait, so the event has its full set of attempts again.
        self.progressed = False
        #: Set once it has begun to wait: when it is due if nothing wakes it.
        self.suspended_until: datetime | None = None

    def begin(self, name: str, kind: RowKind) -> Step | None:
        """What is stored under a name, if anything. Unless that has ended, the lease is known to be still ours."""
        name = validate.name(name, "name")
        if self.suspended_until and not self._step_around():
            raise Suspended  # so that a `finally` takes no step that belongs after the wait
        self._refuse_misuse(name, kind)
        if (step := self._stored.get(name)) and step.kind != kind:
            raise InvalidInput(
                f"{name!r} was stored by {_CALLS[step.kind]}(), and is now given to {_CALLS[kind]}(). "
                "The code has changed under a running workflow: give the new one another name.",
                field="name",
            )
        to_raise = self._failures.get(name, [])[self.tries[name] :] if kind == "step" else []
        if not (to_raise or (step and step.state in ENDED)):
            if (may := self.control.persist(lambda: steps.may_go_on(self.db, self.claim))) is None:
                raise self.lost(name, "started")
            self.control.cancelled |= not may
        if kind != "on_cancel":  # what it undoes may have been done
            self._raise_if_stopped()
        self._store_failures(everyones=kind not in ("step", "on_cancel"))
        self.tries[name] += 1
        if to_raise:
            raise _replayed.rebuilt(name, self.value_of(to_raise[0]))
        self._used.add(name)
        return step

    @contextmanager
    def running(self, name: str, *, atomic: bool = False) -> Iterator[None]:
        """Around a step's function and its `finish`. One that raises leaves its name free for another try."""
        token, error = _inside.set((self.claim.id, name)), None
        try:
            with transaction(self.db, self.control) if atomic else nullcontext():
                yield
        except BaseException as raised:
            self._used.discard(name)
            error = raised
            raise
        finally:
            _inside.reset(token)
            # A replay that has this step's outcome does not come to those inside it.
            self._unstored = [each for each in self._unstored if each.inside != name]
            if isinstance(error, Exception) and not isinstance(error, Snooze | LeaseLost):
                self.remember(name, error)
        if atomic:
            self._note_progress()

    def has_outcome(self, name: str, tries: int) -> bool:
        """Whether an earlier attempt stored the outcome of the call that follows so many of one name."""
        return name in self._stored or tries < len(self._failures.get(name, ()))

    def remember(self, name: str, error: Exception) -> None:
        failure = Step(uuid4().hex, "failure", "failed", _replayed.as_text(error), key=name)
        self._unstored.append(_Failure(failure, self._step_around(), _other_tasks()))

    def finish(self, name: str, value: str) -> None:
        self.store(Step(name, "step", "done", value))

    def store(self, step: Step, *, hold: bool = True) -> Step:
        if (id := self.control.persist(lambda: steps.store(self.db, self.claim, step, hold=hold))) is None:
            raise self.lost(step.name, "stored")
        if step.state in ENDED and step.kind != "failure":
            self._note_progress()
        return step._replace(id=id)

    def drop_unfixed_failures(self) -> None:
        """Call it when the handler has raised an error, so that its next attempt tries those steps again."""
        if self._has_failures:
            steps.drop_unfixed_failures(self.db, self.claim)

    def value_of(self, step: Step) -> str:
        return self.control.persist(lambda: steps.value_of(self.db, step))

    def suspend(self, until: datetime) -> Suspended:
        self.suspended_until = min(until, self.suspended_until or until)
        return Suspended()

    def lost(self, name: str, verb: str) -> LeaseLost:
        return LeaseLost(f"event {self.claim.id} is no longer this worker's, so step {name!r} was not {verb}")

    def _raise_if_stopped(self) -> None:
        if self.control.cancelled:
            raise Cancelled(f"event {self.claim.id} was cancelled")
        if self.control.interrupted:
            raise Interrupted("the node is stopping")

    def _store_failures(self, *, everyones: bool) -> None:
        for failure in list(self._unstored):
            if everyones or side_task.get() not in failure.beside:
                self._has_failures = True
                self.store(failure.row)
                if not in_own_transaction(self.db.connection):  # which may yet be rolled back
                    self._unstored = [each for each in self._unstored if each is not failure]

    def _note_progress(self) -> None:
        self.progressed = self.progressed or not in_own_transaction(self.db.connection)

    def _step_around(self) -> str | None:
        event_id, name = _inside.get() or (None, None)
        return name if event_id == self.claim.id else None

    def _refuse_misuse(self, name: str, kind: RowKind) -> None:
        what = f"{_CALLS[kind]} {name!r}"
        if self._atomic:
            raise InvalidInput(
                f"{what} is in an atomic handler, which commits whole or not at all. "
                "Leave atomic=True off the handler and put it on the step.",
                field="atomic",
            )
        if name in self._used:
            raise InvalidInput(
                f"The name {name!r} is used twice in one run. Give each step and wait its own: in a loop, add the "
                "item's number.",
                field="name",
            )
        if kind in ("step", "on_cancel"):
            return
        if around := self._step_around():
            raise InvalidInput(f"{what} is inside step {around!r}, which would run again. Wait between steps.")
        if any(map(in_own_transaction, connections.all(initialized_only=True))):
            raise InvalidInput(f"{what} is in an open transaction, which it would roll back. Wait after the block.")


def _other_tasks() -> Collection[object]:
    task = side_task.get()
    return asyncio.all_tasks(task.get_loop()) - {task} if isinstance(task, asyncio.Task) else ()
