"""`task`, and what it gives. A module that declares tasks may be imported before the models are."""

from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, overload

from asgiref.sync import sync_to_async

from .. import outbox
from .._core import conf, registry, tenant_names, validate
from .._core.tenant_names import CURRENT, Tenant
from ..exceptions import InvalidInput
from . import _calls, _install, _options, _results
from ._framework import GenericTask, TaskContext
from ._results import DurableResult

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Options

_P = ParamSpec("_P")
_R = TypeVar("_R")
# On Django 6.0 only the decorator has them, and not the class.
_DEFAULTS: dict[str, Any] = {"priority": 0, "queue_name": "default", "backend": "default", "run_after": None}


@dataclass(frozen=True, kw_only=True)
class DurableTask(GenericTask[_P, _R]):
    """Django's `Task`, with the options of `outbox.publish`. One that is None was not given."""

    topic: str | None = None
    tenant: Tenant | None = None
    project: str | None = None
    key: str | None = None
    ordering_key: str | None = None
    expires: validate.Duration | datetime | None = None
    debounce: outbox.Debounce | None = None
    #: Which of "priority" and "queue_name" were given. A prepared call leaves the others to its job or its parent.
    _given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def using(
        self,
        *,
        priority: int | None = None,
        queue_name: str | None = None,
        run_after: datetime | None = None,
        backend: str | None = None,
        tenant: Tenant | None = None,
        project: str | None = None,
        key: str | None = None,
        ordering_key: str | None = None,
        expires: validate.Duration | datetime | None = None,
        debounce: outbox.Debounce | None = None,
    ) -> "DurableTask[_P, _R]":
        """A copy of the task, with these options for what it enqueues or prepares."""
        if not isinstance(run_after, datetime | None):
            raise InvalidInput(
                f"run_after must be a datetime, not {validate.show(run_after)}. "
                "For a delay, add a timedelta to timezone.now().",
                "run_after",
            )
        options: dict[str, Any] = {
            "priority": priority,
            "queue_name": queue_name,
            "run_after": run_after,
            "backend": backend,
            "tenant": tenant,
            "project": project,
            "key": key,
            "ordering_key": ordering_key,
            "expires": expires,
            "debounce": debounce,
        }
        changes = {name: value for name, value in options.items() if value is not None}
        return replace(self, **changes, _given=self._given | (changes.keys() & _calls.INHERITED))

    def enqueue(self, /, *args: _P.args, **kwargs: _P.kwargs) -> DurableResult[_P, _R]:
        _calls.check_arguments(self, args, kwargs)
        return _results.adopted(self.get_backend().enqueue(self, list(args), kwargs))

    async def aenqueue(self, /, *args: _P.args, **kwargs: _P.kwargs) -> DurableResult[_P, _R]:
        _calls.check_arguments(self, args, kwargs)
        return _results.adopted(await self.get_backend().aenqueue(self, list(args), kwargs))

    def prepare(self, /, *args: _P.args, **kwargs: _P.kwargs) -> "outbox.Call":
        """The call, not yet enqueued: for a job or `outbox.publish_calls`. `runscheduler` runs it, on any backend."""
        _calls.check_arguments(self, args, kwargs)
        payload, options = _calls.parts(self, args, kwargs)
        return outbox.Call(_calls.topic(self, self.backend), payload, **options)

    def get_result(self, result_id: str) -> DurableResult[_P, _R]:
        return _results.adopted(super().get_result(result_id))

    async def aget_result(self, result_id: str) -> DurableResult[_P, _R]:
        return _results.adopted(await super().aget_result(result_id))

    def call(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        with self._as_an_event(CURRENT):
            return super().call(*args, **kwargs)

    async def acall(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        # The current tenant may be known only to the thread that has the database's connection.
        current = await sync_to_async(tenant_names.current)() if conf.get().current_tenant else ""
        with self._as_an_event(current):
            return await super().acall(*args, **kwargs)

    def _as_an_event(self, current: Tenant) -> AbstractContextManager[object]:
        """Another backend, or a test, calls the function with no event. It is given a stand-in."""
        from ..outbox import stand_in

        if self.backend in _install.backends() and outbox.current_event():
            return nullcontext()
        topic = _calls.topic(self, self.backend)
        return stand_in.calling(
            stand_in.event(topic, tenant=current if self.tenant is None else self.tenant, project=self.project or "")
        )


if TYPE_CHECKING:
    # An async function's result is what it gives when awaited, so each form of the decorator has two overloads.
    _Async = Coroutine[Any, Any, _R]
    _WithContext = Callable[Concatenate[TaskContext[Any, Any], _P], _R]

    class _Decorator(Protocol):
        @overload
        def __call__(self, function: Callable[_P, _Async[_R]], /) -> DurableTask[_P, _R]: ...
        @overload
        def __call__(self, function: Callable[_P, _R], /) -> DurableTask[_P, _R]: ...

    class _ContextDecorator(Protocol):
        @overload
        def __call__(self, function: _WithContext[_P, _Async[_R]], /) -> DurableTask[_P, _R]: ...
        @overload
        def __call__(self, function: _WithContext[_P, _R], /) -> DurableTask[_P, _R]: ...


@overload
def task(
    function: "Callable[_P, _Async[_R]]", *, takes_context: Literal[False] = False, **options: "Unpack[Options]"
) -> DurableTask[_P, _R]: ...
@overload
def task(
    function: Callable[_P, _R], *, takes_context: Literal[False] = False, **options: "Unpack[Options]"
) -> DurableTask[_P, _R]: ...
@overload
def task(
    function: "_WithContext[_P, _Async[_R]]", *, takes_context: Literal[True], **options: "Unpack[Options]"
) -> DurableTask[_P, _R]: ...
@overload
def task(
    function: "_WithContext[_P, _R]", *, takes_context: Literal[True], **options: "Unpack[Options]"
) -> DurableTask[_P, _R]: ...
@overload
def task(*, takes_context: Literal[False] = False, **options: "Unpack[Options]") -> "_Decorator": ...
@overload
def task(*, takes_context: Literal[True], **options: "Unpack[Options]") -> "_ContextDecorator": ...
def task(function: Any = None, *, takes_context: bool = False, **options: Any) -> Any:
    """Django's `@task`, which also takes `topic`, `expires` and the options of `outbox.handler`."""

    def declare(function: Callable[..., Any]) -> DurableTask[Any, Any]:
        if not callable(function):
            raise InvalidInput(f"task takes a function, not {validate.show(function)}. Give options by keyword.")
        own, of_handler = _options.split(registry.dotted_path(function), options)
        given = _calls.INHERITED.intersection(own)
        declared: DurableTask[Any, Any] = DurableTask(
            func=function, takes_context=takes_context, _given=given, **_DEFAULTS | own
        )
        _install.declare(declared, of_handler)
        return declared

    return declare if function is None else declare(function)
