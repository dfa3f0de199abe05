"""The steps of one attempt: giving back those that an earlier attempt finished, and storing new ones."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from datetime import datetime

from django.db import connections

from .._core import validate
from ..exceptions import InvalidInput
from ..models.workflow import ENDED
from ..store import Database, database
from ..store.dialects.base import in_own_transaction
from ..store.queue.claim import Claim
from ..store.workflows import steps
from ..store.workflows.steps import Step, StepKind
from .control import Cancelled, Control, Interrupted, LeaseLost, Suspended

_inside: ContextVar[tuple[int, str] | None] = ContextVar("durable_sched_step", default=None)
_CALLS = {"step": "step", "sleep": "sleep", "wait": "wait_for", "gather": "gather"}


@contextmanager
def transaction(db: Database, control: Control) -> Iterator[None]:
    """Around the site's code. If it cannot begin or commit, that is our failure and not the handler's."""
    with ExitStack() as stack:
        control.persist(lambda: stack.enter_context(db.transaction()))
        yield
        with control.ours():
            stack.close()


class Journal:
    def __init__(self, claim: Claim, control: Control, *, atomic: bool) -> None:
        self.db, self.claim, self.control, self._atomic = database(), claim, control, atomic
        self._stored = {} if claim.fresh else control.persist(lambda: steps.read(self.db, claim.id))
        self._used: set[str] = set()
        #: Set once it has begun to wait: when it is due if nothing wakes it.
        self.suspended_until: datetime | None = None

    def begin(self, name: str, kind: StepKind) -> Step | None:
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
        if not (step and step.state in ENDED):
            if (may := self.control.persist(lambda: steps.may_go_on(self.db, self.claim))) is None:
                raise self.lost(name, "started")
            self.control.cancelled |= not may
        if self.control.cancelled:
            raise Cancelled(f"event {self.claim.id} was cancelled")
        if self.control.interrupted:
            raise Interrupted("the node is stopping")
        self._used.add(name)
        return step

    @contextmanager
    def running(self, name: str, *, atomic: bool = False) -> Iterator[None]:
        """Around a step's function and its `finish`. One that raises leaves its name free for another try."""
        token = _inside.set((self.claim.id, name))
        try:
            with transaction(self.db, self.control) if atomic else nullcontext():
                yield
        except BaseException:
            self._used.discard(name)
            raise
        finally:
            _inside.reset(token)

    def finish(self, name: str, value: str) -> None:
        self.store(Step(name, "step", "done", value))

    def store(self, step: Step, *, hold: bool = True) -> Step:
        if (id := self.control.persist(lambda: steps.store(self.db, self.claim, step, hold=hold))) is None:
            raise self.lost(step.name, "stored")
        return step._replace(id=id)

    def value_of(self, step: Step) -> str:
        return self.control.persist(lambda: steps.value_of(self.db, step))

    def suspend(self, until: datetime) -> Suspended:
        self.suspended_until = min(until, self.suspended_until or until)
        return Suspended()

    def lost(self, name: str, verb: str) -> LeaseLost:
        return LeaseLost(f"event {self.claim.id} is no longer this worker's, so step {name!r} was not {verb}")

    def _step_around(self) -> str | None:
        event_id, name = _inside.get() or (None, None)
        return name if event_id == self.claim.id else None

    def _refuse_misuse(self, name: str, kind: StepKind) -> None:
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
        if kind == "step":
            return
        if around := self._step_around():
            raise InvalidInput(f"{what} is inside step {around!r}, which would run again. Wait between steps.")
        if any(map(in_own_transaction, connections.all(initialized_only=True))):
            raise InvalidInput(f"{what} is in an open transaction, which it would roll back. Wait after the block.")
