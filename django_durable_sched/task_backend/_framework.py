"""The tasks framework: Django's own, or on 5.2 its backport."""

from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

import django

if TYPE_CHECKING or django.VERSION >= (6, 0):
    from django.tasks import signals
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
    from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
    from django.utils.json import normalize_json
else:
    from . import _backport

    _backport.require()
    from django_tasks import signals
    from django_tasks.backends.base import BaseTaskBackend
    from django_tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
    from django_tasks.exceptions import InvalidTaskError as InvalidTask
    from django_tasks.exceptions import TaskResultDoesNotExist
    from django_tasks.utils import normalize_json

if TYPE_CHECKING:
    GenericTask = Task
    GenericResult = TaskResult
else:
    # Django's classes are generic only in their stubs, and the backport's result has other parameters.
    _P, _R = ParamSpec("_P"), TypeVar("_R")

    class GenericTask(Task, Generic[_P, _R]):
        pass

    class GenericResult(TaskResult, Generic[_P, _R]):
        pass


__all__ = [
    "BaseTaskBackend",
    "GenericResult",
    "GenericTask",
    "InvalidTask",
    "Task",
    "TaskContext",
    "TaskError",
    "TaskResult",
    "TaskResultDoesNotExist",
    "TaskResultStatus",
    "normalize_json",
    "signals",
]
