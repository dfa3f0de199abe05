"""Registering the function that carries messages to one kind of recipient."""

from collections.abc import Awaitable, Callable, Iterable
from enum import Enum
from typing import Any, TypeVar

from django.db.models import Model

from .._core import registry, validate
from ..exceptions import InvalidInput
from ._recipients import kind_of


class Offer(Enum):
    """A route's answer."""

    DELIVERED = "delivered"
    BUSY = "busy"
    ABSENT = "absent"


_Function = TypeVar("_Function", bound=Callable[[Any], Offer | Awaitable[Offer]])
_Exists = Callable[[list[str]], Iterable[object] | Awaitable[Iterable[object]]]


def route(kind: str | type[Model], *, exists: _Exists | None = None) -> Callable[[_Function], _Function]:
    """Register the decorated function, `def` or `async def`, for a model, its label, or a kind of your own.

    `exists` is given a list of ids, as strings, and returns those whose recipients still exist.
    """
    name = _checked_kind(kind)
    if exists is not None and not callable(exists):
        raise InvalidInput(f"exists must be a function of a list of ids, not {validate.show(exists)}.", "exists")

    def register(function: _Function) -> _Function:
        if not callable(function):
            raise InvalidInput(f"The route for {name!r} must be callable, not {validate.show(function)}.")
        registry.add_route(registry.Route(name, function, exists))
        return function

    return register


def _checked_kind(kind: object) -> str:
    if isinstance(kind, type) and issubclass(kind, Model):
        return kind_of(kind)
    name = validate.name(kind, "kind")
    if ":" in name:
        raise InvalidInput(f"kind {name!r} has a colon. Give only what stands before it, such as 'auth.user'.", "kind")
    return kind_of(name)
