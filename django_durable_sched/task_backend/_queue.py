"""A task's way through the outbox: enqueued, run, and read back."""

from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.utils import timezone

from .. import db, outbox, registry, validate
from ..exceptions import SchedError
from ..models import OutboxEvent
from ..outbox import Abort, Event, payloads
from . import _declared, _execute, _results
from ._framework import InvalidTask, Task, TaskResult, TaskResultDoesNotExist, normalize_json, signals
from .target import TaskTarget

if TYPE_CHECKING:
    from ._backend import DurableBackend


class TaskMissing(SchedError):
    """The task was enqueued by the site, but is not in this process's code."""


def enqueue(backend: "DurableBackend", task: "Task[Any, Any]", args: Any, kwargs: Any) -> "TaskResult[Any, Any]":
    if _declared.find(task.module_path) is None:
        raise InvalidTask(f"A worker could not find {task.module_path}. Declare the task in its function's module.")
    args, kwargs, run_at = normalize_json(args), normalize_json(kwargs), task.run_after
    payload = {"args": args, "kwargs": kwargs, "voucher": _declared.voucher(task)}
    if run_at is not None:
        # Naive only with USE_TZ = False, where it is the site's local time.
        run_at = timezone.make_aware(run_at, timezone.get_default_timezone()) if timezone.is_naive(run_at) else run_at
        payload["run_after"] = run_at.isoformat()
    row = outbox.publish(
        backend._topics + task.module_path, payload, run_at=run_at, queue=task.queue_name, priority=int(task.priority)
    )
    result = _results.of(row, task, args, kwargs)
    signals.task_enqueued.send(type(backend), task_result=result)
    return result


def run(backend: "DurableBackend", event: Event) -> None:
    row = event._row()
    result = _read(backend, row, event.payload)
    _execute.attempt(event, row, result, type(backend), backend._options.max_attempts, more_allowed=True)


def get_result(backend: "DurableBackend", result_id: str) -> "TaskResult[Any, Any]":
    try:
        uid = UUID(str(result_id))
    except ValueError:
        raise TaskResultDoesNotExist(f"{validate.show(result_id)} is not the id of a result.") from None
    if row := db.objects(OutboxEvent).filter(uid=uid).first():
        try:
            if row.topic.startswith(backend._topics):
                return _read(backend, row, row.payload)
            if (handler := registry.handler_for(row.topic)) and isinstance(handler.function, TaskTarget):
                return handler.function.read(row, row.payload)
        except (Abort, TaskMissing) as error:
            raise TaskResultDoesNotExist(f"Result {uid} cannot be read: {error}") from None
    raise TaskResultDoesNotExist(f"Result {uid} does not exist. It may have been pruned, or not be committed.")


def _read(backend: "DurableBackend", row: OutboxEvent, payload: Any) -> "TaskResult[Any, Any]":
    args, kwargs, voucher, run_after = payloads.parts(payload, args=list, kwargs=dict, voucher=str, run_after=str)
    path = row.topic.removeprefix(backend._topics)
    if (task := _declared.find(path, voucher)) is None:
        if _declared.vouched(path, voucher):
            # Worth another attempt: in a rolling deploy, the next worker may have it.
            raise TaskMissing(f"task {path!r} is not in this version of the code. Deploy it, then retry the event.")
        raise Abort(f"{path!r} is not a declared task. Only a function with the @task decorator can run.")
    # The settings may have dropped its queue since. That must hide neither the task nor its result.
    with suppress(InvalidTask, ValueError):
        after = datetime.fromisoformat(run_after) if run_after else None
        task = task.using(backend=backend.alias, priority=row.priority, queue_name=row.queue, run_after=after)
    return _results.of(row, task, args, kwargs)
