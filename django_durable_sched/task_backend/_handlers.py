"""The handlers of a task that has our decorator."""

from inspect import iscoroutinefunction
from typing import Any

from .. import outbox
from .._core import registry
from . import _calls
from ._configured import ATTEMPTS_WHEN_INTERRUPTED, TOPICS, BackendOptions, Installed, backends
from ._execute import Runner
from ._framework import Task


class TaskHandler(Runner, Installed):
    obeys_retry_later = True

    def __init__(self, task: "Task[Any, Any]", alias: str, errors_allowed: int | None) -> None:
        self._task, self._alias, self.path, self.errors_allowed = task, alias, task.module_path, errors_allowed
        self._sender = type(backends()[alias]) if alias in backends() else None
        # The admin names a handler by these, and a new process imports its module.
        self.__module__, self.__qualname__ = task.func.__module__, task.func.__qualname__

    def sender(self) -> type:
        return self._sender or type(self._task.get_backend())

    def resolve(self, stored: _calls.Stored, payload: object) -> tuple["Task[Any, Any]", _calls.Payload]:
        call = _calls.read(payload)
        return _calls.as_enqueued(self._task, self._alias, stored, call.run_after), call


class AsyncTaskHandler(TaskHandler):
    async def __call__(self, event: "outbox.Event") -> Any:
        return await self.run_async(event)


def register(task: "Task[Any, Any]", options: dict[str, Any]) -> None:
    """Register a handler, with these options, for each of the task's topics that has none yet."""
    # `using` can send it to any backend, and events that were stored before it had a `topic` name its path.
    aliases = {f"{TOPICS}{alias}:{task.module_path}": alias for alias in backends()}
    aliases[_calls.topic(task, task.backend)] = task.backend
    kind = AsyncTaskHandler if iscoroutinefunction(task.func) else TaskHandler
    for topic, alias in aliases.items():
        function = getattr(registry.handlers.get(topic), "function", None)
        if not (isinstance(function, TaskHandler) and function.path == task.module_path):
            of_backend = backends()[alias]._options if alias in backends() else BackendOptions()
            handler = kind(task, alias, _errors_allowed(options, of_backend))
            outbox.handler(topic, **of_backend.of_handler() | options)(handler)


def _errors_allowed(own: dict[str, Any], of_backend: BackendOptions) -> int | None:
    if "max_attempts" in own:
        return None
    # `retry_on` would mean nothing under a backend that retries no error.
    if own.get("retry_on") and of_backend.max_attempts == 1:
        return ATTEMPTS_WHEN_INTERRUPTED
    return of_backend.max_attempts
