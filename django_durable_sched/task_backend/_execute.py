"""One attempt at a task, with the framework's context and signals."""

from datetime import datetime, timezone
from typing import Any

from .. import codec, tracebacks
from ..models import OutboxEvent
from ..outbox import Abort, Event, Snooze
from . import _results
from ._framework import TaskContext, TaskError, TaskResult, TaskResultStatus, normalize_json, signals


def attempt(
    event: Event,
    row: OutboxEvent,
    result: "TaskResult[Any, Any]",
    sender: type,
    max_attempts: int,
    *,
    more_allowed: bool = False,
) -> None:
    """Run the task. `more_allowed`: the handler has more attempts than the task, so the last error must abort it."""
    # A stored value means that an earlier attempt ran to the end, and its worker died before acknowledging it.
    if _results.STEP not in (row.steps or {}):
        signals.task_started.send_robust(sender, task_result=result)
        try:
            value = normalize_json(_call(result))
            encoded = None if value is None else codec.encode(value, "The task's return value")
        except (KeyboardInterrupt, Snooze):
            raise
        except BaseException as error:
            if event.attempt < max_attempts and not isinstance(error, Abort):
                raise
            described = tracebacks.describe(error)
            result.errors.append(TaskError(exception_class_path=described["type"], traceback=described["traceback"]))
            # Sent from here, because receivers look in sys.exc_info().
            _finish(result, sender, TaskResultStatus.FAILED)
            if isinstance(error, Abort) or not more_allowed:
                raise
            raise _results.TaskFailed(f"{described['type']}: {described['error'].partition(': ')[2]}") from error
        if encoded is not None:
            event._store_step(_results.STEP, encoded)
        _results.change(result, _return_value=value)
    _finish(result, sender, TaskResultStatus.SUCCESSFUL)


def _call(result: "TaskResult[Any, Any]") -> Any:
    context: list[Any] = [TaskContext(task_result=result)] if result.task.takes_context else []
    return result.task.call(*context, *result.args, **result.kwargs)


def _finish(result: "TaskResult[Any, Any]", sender: type, status: TaskResultStatus) -> None:
    # This time is only shown to receivers, and the database may be in a broken transaction.
    _results.change(result, status=status, finished_at=datetime.now(timezone.utc))
    signals.task_finished.send_robust(sender, task_result=result)
