"""For the settings `MIDDLEWARE` and `CURRENT_TENANT`, so that an event runs in the schema that published it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .. import outbox
from .._core import schemas
from ..exceptions import SchemaGone

__all__ = ["current_tenant", "middleware"]


def current_tenant() -> str | None:
    """The name of the schema that the caller is in. None: the public one."""
    return schemas.current()


@contextmanager
def middleware(event: "outbox.Event") -> Iterator[None]:
    """Run in the schema that the event's tenant names. If that is gone, the event is dead."""
    with ExitStack() as stack:
        try:
            stack.enter_context(schemas.inside(event.tenant))
        except SchemaGone as gone:
            raise outbox.Abort(str(gone)) from None
        yield
