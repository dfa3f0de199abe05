"""Building a schedule from the dict that `to_dict()` gives, or from anything that claims to be one."""

from collections.abc import Mapping
from functools import cache
from inspect import Parameter, signature

from django_durable_sched.exceptions import InvalidSchedule

from ._arguments import show
from ._base import Schedule
from ._site_kinds import blaming
from .kinds import KINDS

_signature = cache(signature)


def from_dict(data: object) -> Schedule:
    """Reverse `Schedule.to_dict()`. Whatever is wrong with `data`, the error is `InvalidSchedule`."""
    if not isinstance(data, Mapping):
        raise InvalidSchedule(
            f"schedule {show(data)} is not a dict. Give one like {{'kind': 'daily', 'at': '09:00'}}.", field="schedule"
        )
    arguments = dict(data)
    given = arguments.pop("kind", None)
    kind = given.strip().lower() if isinstance(given, str) else ""
    if kind not in KINDS:
        problem = f"kind {show(given)} is unknown" if "kind" in data else "the schedule has no 'kind'"
        raise InvalidSchedule(f"{problem}. Give one of {', '.join(KINDS)}.", field="kind")
    _check_keys(kind, arguments)
    if KINDS[kind].ours:
        return KINDS[kind].schedule(**arguments)
    with blaming(kind, "Building a schedule"):
        schedule = KINDS[kind].schedule(**arguments)
    schedule.to_dict()  # checks its zone
    return schedule


def _check_keys(kind: str, arguments: Mapping[object, object]) -> None:
    every = _signature(KINDS[kind].schedule).parameters
    parameters = {
        name: each for name, each in every.items() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }
    for key in arguments:
        if key not in parameters and not any(each.kind is each.VAR_KEYWORD for each in every.values()):
            # The field is echoed in forms and responses, so a key that is not a plain name is not used as one.
            is_name = isinstance(key, str) and key.isidentifier() and len(key) <= 40
            raise InvalidSchedule(
                f"key {show(key)} is unknown in a schedule of kind {kind!r}. It takes {', '.join(parameters)}.",
                field=str(key) if is_name else "schedule",
            )
    for name, parameter in parameters.items():
        if parameter.default is Parameter.empty and name not in arguments:
            raise InvalidSchedule(f"key {name!r} is missing. A schedule of kind {kind!r} needs it.", field=name)
