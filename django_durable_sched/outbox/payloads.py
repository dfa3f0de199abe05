"""Reading a payload that holds the arguments of a call, for the targets and the tasks backend."""

from typing import Any

from .._core import validate
from ._handlers import Abort


def parts(payload: object, **kinds: type) -> list[Any]:
    """The payload's value for each key, of the type given for it. One that is left out is empty."""
    given = {} if payload is None else payload
    if not isinstance(given, dict) or given.keys() - kinds.keys():
        raise Abort(f"its payload must be a dict with no keys but {', '.join(kinds)}, not {validate.show(payload)}.")
    found = []
    for key, kind in kinds.items():
        value = kind() if given.get(key) is None else given[key]
        if not isinstance(value, kind):
            raise Abort(f"its payload's {key} must be a {kind.__name__}, not {validate.show(value)}.")
        found.append(value)
    return found
