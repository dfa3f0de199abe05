"""The site's `MIDDLEWARE`, around one attempt. It sees the handler's error, and can replace it but not swallow it."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import Context, copy_context

from asgiref.sync import sync_to_async
from django.utils.module_loading import import_string

from ..._core import conf, registry
from ...outbox._event import Event
from ...outbox.stand_in import calling


def is_used() -> bool:
    return bool(conf.get().middleware or registry.middleware)


@contextmanager
def around(event: Event) -> Iterator[None]:
    stack = _enter(event)
    try:
        yield
    except BaseException as error:
        _exit(event, stack, error)
        raise
    _exit(event, stack, None)


@asynccontextmanager
async def around_async(event: Event) -> AsyncIterator[None]:
    """It runs on the thread that makes the handler's queries, so that it can query too, or set up the connection."""
    stack, context = await sync_to_async(_enter_apart)(event)
    leave = sync_to_async(lambda error: context.run(_exit, event, stack, error))
    try:
        yield
    except BaseException as error:
        await leave(error)
        raise
    await leave(None)


def _enter(event: Event) -> ExitStack:
    with calling(event), ExitStack() as stack:
        for function in (*registry.middleware, *map(import_string, conf.get().middleware)):
            manager = function(event)
            if not hasattr(manager, "__enter__"):
                path = registry.dotted_path(function)
                raise TypeError(f"MIDDLEWARE {path!r} returned no context manager. Give it @contextlib.contextmanager.")
            try:
                stack.enter_context(manager)
            except BaseException as error:
                _exit(event, stack, error)  # here, so that an outer one cannot swallow it and let the handler run
                raise
        return stack.pop_all()


def _enter_apart(event: Event) -> tuple[ExitStack, Context]:
    # A context variable can only be reset in the context that set it, and each `sync_to_async` call has a new one.
    context = copy_context()
    stack = context.run(_enter, event)
    for variable, value in context.items():
        variable.set(value)  # for the handler, to which `sync_to_async` passes it on
    return stack, context


def _exit(event: Event, stack: ExitStack, error: BaseException | None) -> None:
    with calling(event):
        if error is None:
            stack.close()
        else:
            stack.__exit__(type(error), error, error.__traceback__)
