"""Declaring a job in code. It only registers: `runscheduler` writes it to the database."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from .. import outbox, registry, validate
from ..exceptions import InvalidInput
from ..schedules import Schedule
from ._spec import Spec, check_together, checked_options

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._types import ScheduledOptions

_Function = TypeVar("_Function", bound=Callable[[Any], object])
_HANDLER_OPTIONS = set(inspect.signature(outbox.handler).parameters) - {"pattern"}
_NEED_SETTINGS = ("payload", "app")
_TARGETS = ("django_durable_sched.targets.", "django_durable_sched.task_backend.target.")


def scheduled(
    schedule: Schedule, *, name: str | None = None, **options: "Unpack[ScheduledOptions]"
) -> Callable[[_Function], _Function]:
    """Make the decorated function the handler of a job. It takes the options of `create` and of `outbox.handler`."""
    given: dict[str, Any] = dict(options)
    handler_options = {option: given.pop(option) for option in _HANDLER_OPTIONS & given.keys()}
    tenant = given.pop("tenant", "")
    # What depends on DURABLE_SCHED is left to the system checks, which could not run if this import failed.
    checked = checked_options({"schedule": schedule} | {k: v for k, v in given.items() if k not in _NEED_SETTINGS})
    check_together(checked)

    def declare(function: _Function) -> _Function:
        source, topic = _source_and_topic(function, name)
        spec = Spec(source if name is None else name, schedule, tenant=tenant, **{"topic": topic, **given})
        if earlier := registry.declared.get(spec._key()):
            raise InvalidInput(
                f"job {spec.name!r} is declared twice: by {earlier.source} and by {source}. Give each its own name.",
                field="name",
            )
        if validate.name(spec.topic, "topic").endswith("*"):
            raise InvalidInput(f"topic {spec.topic!r} is a pattern. Give the job a topic without the '*'.", "topic")
        outbox.handler(spec.topic, **handler_options)(function)
        registry.declared[spec._key()] = registry.Declared(source, spec)
        return function

    return declare


def _source_and_topic(function: object, name: str | None) -> tuple[str, str]:
    path = registry.dotted_path(function)
    if not path.startswith(_TARGETS):
        return path, path
    # Every target of one kind has the same path, so only the name tells two of them apart.
    if name is None:
        raise InvalidInput("a job that runs a target has no function to be named after. Give scheduled a name.", "name")
    return f"jobs.scheduled(name={name!r})", name
