"""One attempt at a task, with the framework's context and signals.

For a first attempt it makes no statement and validates nothing, or it would take many times as long as a handler's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, TypeVar

from asgiref.sync import sync_to_async

from .. import registry, tracebacks
from ..outbox import Abort, RetryLater, Snooze, control
from . import _calls, _results, _signals
from ._framework import Task, TaskContext, TaskError, TaskResultStatus, normalize_json, signals

if TYPE_CHECKING:
    from ..outbox import Event

    _Result = _results.DurableResult[Any, Any]

_T = TypeVar("_T")
# The worker's own business, and no failure of the task's. A timeout is a KeyboardInterrupt.
_PASSED_ON = (KeyboardInterrupt, Snooze, control.Cancelled, control.Suspended, control.LeaseLost)


class Runner(ABC):
    """A handler whose events are calls of tasks."""

    #: An error on this attempt is final, although the handler allows more for crashes. None: the handler decides.
    errors_allowed: int | None = None
    #: `RetryLater` may use those further attempts too.
    obeys_retry_later = False

    @abstractmethod
    def resolve(self, stored: _calls.Stored, payload: object) -> tuple["Task[Any, Any]", _calls.Payload]:
        """The task that an event calls, and its arguments."""

    @abstractmethod
    def sender(self) -> type:
        """The class of the backend, which sends the signals."""

    def __call__(self, event: "Event") -> Any:
        result, returned = self._start(event)
        # Our own `call` would only add a stand-in for the event that this is.
        call = Task.call if _calls.is_ours(result.task) else type(result.task).call
        try:
            value = result._return_value if returned else call(result.task, *_arguments(result), **result.kwargs)
        except _PASSED_ON:
            raise
        except BaseException as error:
            self._fail(event, result, error, self._gives_up(event, error))
            raise
        return self._succeed(event, result, value)

    async def run_async(self, event: "Event") -> Any:
        """The same on the event loop, which must wait neither for a query nor for the site's receivers."""
        blocks = not event._claim.fresh or _signals.is_heard(signals.task_started)
        result, returned = await _call(blocks, self._start, event)
        blocks = _signals.is_heard(signals.task_finished)
        try:
            value = result._return_value if returned else await result.task.func(*_arguments(result), **result.kwargs)
        except _PASSED_ON:
            raise
        except BaseException as error:
            await _call(blocks, self._fail, event, result, error, self._gives_up(event, error))
            raise
        return await _call(blocks, self._succeed, event, result, value)

    def _start(self, event: "Event") -> tuple["_Result", bool]:
        """The task's result so far, and whether it has returned already."""
        if event._claim.fresh:
            result = _results.of_fresh(event, *self.resolve(event._claim, event.payload))
        else:
            row = event._row()
            result = _results.of(row, *self.resolve(row, event.payload))
            # The first release stored the value by itself, and its worker may have died before acknowledging it.
            if _results.STEP in (row.steps or {}):
                return result, True
        _signals.send(signals.task_started, self.sender(), result)
        return result, False

    def _succeed(self, event: "Event", result: "_Result", value: object) -> object:
        try:
            value = None if value is None else normalize_json(value)
            event._keep(value)
        except Exception as error:
            # Another attempt would do the work again, and fail in the same way.
            self._fail(event, result, error, gives_up=True)
            raise
        if event._interrupted is None:  # One that ran out of time has failed even if it returns.
            self._finish(result, TaskResultStatus.SUCCESSFUL, value)
        return value

    def _fail(self, event: "Event", result: "_Result", error: BaseException, gives_up: bool) -> None:
        """Announce the error if it is the task's last. With `gives_up`, end its event by raising `TaskFailed`."""
        if _is_stopped(event) or not (gives_up or _ends_the_event(event, error)):
            return
        described = tracebacks.describe(error)
        result.errors.append(TaskError(exception_class_path=described["type"], traceback=described["traceback"]))
        # Sent while the error is being handled, because receivers look in sys.exc_info().
        self._finish(result, TaskResultStatus.FAILED)
        if gives_up:
            raise _results.TaskFailed(f"{described['type']}: {described['error'].partition(': ')[2]}") from error

    def _gives_up(self, event: "Event", error: BaseException) -> bool:
        if isinstance(error, Abort) or (isinstance(error, RetryLater) and self.obeys_retry_later):
            return False
        return self.errors_allowed is not None and event.attempt >= self.errors_allowed

    def _finish(self, result: "_Result", status: TaskResultStatus, value: object = None) -> None:
        # This time is only shown to receivers, and the database may be in a broken transaction.
        _results.change(result, status=status, finished_at=datetime.now(timezone.utc), _return_value=value)
        _signals.send(signals.task_finished, self.sender(), result)


def _arguments(result: "_Result") -> list[Any]:
    return [TaskContext(task_result=result), *result.args] if result.task.takes_context else result.args


def _is_stopped(event: "Event") -> bool:
    """It was cancelled or ran out of time. Whatever it raises then, such as `CancelledError`, comes of that."""
    return event._interrupted is not None or event._control.cancelled


def _ends_the_event(event: "Event", error: BaseException) -> bool:
    handler = registry.handler_for(event.topic)
    if handler is None or isinstance(error, Abort) or event.attempt >= handler.max_attempts:
        return True
    return handler.retry_on is not None and not isinstance(error, (RetryLater, *handler.retry_on))


async def _call(blocks: bool, function: Callable[..., _T], *args: Any) -> _T:
    return await sync_to_async(function)(*args) if blocks else function(*args)
