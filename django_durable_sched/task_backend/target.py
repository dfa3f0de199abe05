"""`targets.task`: a task of `django.tasks` as a handler."""

from collections.abc import Callable
from typing import Any

from .. import registry, validate
from ..exceptions import InvalidInput
from ..models import OutboxEvent
from ..outbox import Event, payloads
from . import _execute, _results
from ._framework import Task, TaskResult


def task(task: "Task[Any, Any]") -> Callable[[Event], None]:
    """Run a task here, whatever its backend, with the payload's `args` and `kwargs`."""
    if not isinstance(task, Task):
        raise InvalidInput(
            f"{validate.show(task)} is not a task. Give it the @task decorator, or register it with @outbox.handler.",
            field="task",
        )
    return TaskTarget(task)


class TaskTarget:
    def __init__(self, task: "Task[Any, Any]") -> None:
        self.task = task

    def __call__(self, event: Event) -> None:
        row, handler = event._row(), registry.handler_for(event.topic)
        sender = type(self.task.get_backend())
        _execute.attempt(event, row, self.read(row, event.payload), sender, handler.max_attempts if handler else 1)

    def read(self, row: OutboxEvent, payload: Any) -> "TaskResult[Any, Any]":
        return _results.of(row, self.task, *payloads.parts(payload, args=list, kwargs=dict))
