"""What the middleware knows about the request in progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..models import OutboxEvent
    from ._receipt import WriteReceipt


@dataclass
class Visit:
    """One request's state. It is mutable, so that threads and tasks with a copy of the context still share it."""

    incoming: "WriteReceipt"
    #: The alias of the database that the request reads from. None until the first read.
    reads_from: str | None = None
    primary_only: bool = False
    wrote: bool = False
    taken: "list[WriteReceipt]" = field(default_factory=list)
    events: "list[OutboxEvent]" = field(default_factory=list)

    def note_write(self) -> None:
        self.wrote = self.primary_only = True


current: ContextVar[Visit | None] = ContextVar("durable_sched_visit", default=None)


@contextmanager
def visiting(visit: Visit) -> Iterator[None]:
    token = current.set(visit)
    try:
        yield
    finally:
        current.reset(token)
        # A task that the view started keeps a copy of the context, and is outside the request from now on.
        visit.primary_only = True
