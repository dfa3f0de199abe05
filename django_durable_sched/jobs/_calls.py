"""An `outbox.Call` in the place of a job's topic and payload."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from .._core import tenant_names, validate
from ..exceptions import InvalidInput
from ..outbox import Call

_ITS_SCHEDULE = "Its schedule says when it runs."
#: The options of `publish` that a job lacks, each with the advice for its error.
_LACKING = {
    "key": "Each of its periods is used once as it is.",
    "ordering_key": "To run its events one at a time, give it overlap='queue'.",
    "debounce": "To have a new run replace one that waits, give it overlap='replace'.",
    "delay": _ITS_SCHEDULE,
    "run_at": _ITS_SCHEDULE,
}


def merged(call: Call, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were `given` beside a call, with its topic, its payload and its own options."""
    own = {"topic": call.topic} | {name: value for name, value in call.options.items() if _is_set(name, value)}
    if "payload" in given:
        raise InvalidInput("payload does not go with a Call, which has its own. Leave it out.", "payload")
    for name, value in own.items():
        if name in _LACKING:
            raise InvalidInput(f"the call has {name}, which a job does not take. {_LACKING[name]}", name)
        if name == "expires" and isinstance(value, datetime):
            raise InvalidInput(
                "the call expires at a time, but a job's runs each have their own. Give a duration.", name
            )
        same = tenant_names.checked if name == "tenant" else _comparable
        if name in given and same(given[name]) != same(value):
            raise InvalidInput(
                f"{name} is {validate.show(value)} in the call, and {validate.show(given[name])} beside it. "
                "Give it once.",
                field=name,
            )
    return {**given, **own, "payload": call.payload}


def refuse_task(value: Any, field: str, remedy: str) -> None:
    """Refuse a task that is given in place of a call of it. Not by `isinstance`: Django 5.2 may have no tasks."""
    if not (hasattr(value, "enqueue") and hasattr(value, "module_path")):
        return
    name = value.module_path.rpartition(".")[2]
    first = "" if hasattr(value, "prepare") else "Declare it with task_backend.task, which has prepare(). "
    raise InvalidInput(
        f"{value.module_path} is a task, and a job needs a call of it. {first}{remedy.format(f'{name}.prepare(...)')}",
        field=field,
    )


def _is_set(name: str, value: object) -> bool:
    return value is not None and (name, value) != ("ordering_key", "")


def _comparable(value: object) -> object:
    return value.total_seconds() if isinstance(value, timedelta) else value
