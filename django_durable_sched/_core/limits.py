"""Limits on how often, and how many at once, a handler's events may start."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from hashlib import sha256
from typing import Literal, NamedTuple

from ..exceptions import InvalidInput
from . import validate

_Count = int | Callable[[str], int]


@dataclass(frozen=True)
class Concurrency:
    """At most `count` at once, in the whole fleet."""

    count: _Count
    _: KW_ONLY
    by: Literal["tenant"] | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        _check(self)


@dataclass(frozen=True)
class Rate:
    """At most `count` starts in any `per`, in the whole fleet."""

    count: _Count
    _: KW_ONLY
    per: validate.Duration
    by: Literal["tenant"] | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        _check(self)
        object.__setattr__(self, "per", validate.duration(self.per, "per", zero=False))


class Limit(NamedTuple):
    """A handler's `Rate` or `Concurrency`, with the id under which the fleet counts it."""

    #: The same on every node, and for all the handlers that share it.
    id: str
    given: Rate | Concurrency
    #: None for a `Concurrency`.
    per: timedelta | None

    def __hash__(self) -> int:
        return hash(self.id)

    def whose(self, tenant: str) -> str:
        return tenant if self.given.by else ""

    def allowance(self, app: str, tenant: str) -> tuple[str, str]:
        """The name and tenant under which this limit's starts are stored."""
        return sha256(f"{app}\0{self.id}".encode()).hexdigest(), self.whose(tenant)

    def count_for(self, tenant: str) -> int:
        """The limit's count for one tenant. This calls the site's code if `count` is a function."""
        count = self.given.count
        return (
            validate.integer(count(tenant), f"The count for tenant {tenant!r}", least=0) if callable(count) else count
        )


def of_handler(pattern: str, limits: object, concurrency: int | None) -> tuple[Limit, ...]:
    if isinstance(limits, str) or not isinstance(limits, Iterable):
        raise InvalidInput(f"limits must be a list of Rate and Concurrency, not {validate.show(limits)}.", "limits")
    found: dict[str, Limit] = {}
    shorthand = [] if concurrency is None else [Concurrency(validate.integer(concurrency, "concurrency", least=1))]
    for given in [*limits, *shorthand]:
        if not isinstance(given, Rate | Concurrency):
            raise InvalidInput(f"limits must hold Rate and Concurrency, not {validate.show(given)}.", "limits")
        limit = _limit(pattern, given)
        if found.setdefault(limit.id, limit) != limit:
            raise InvalidInput(f"{pattern!r} has both {found[limit.id].given} and {given}. Keep one.", "limits")
    return tuple(found.values())


def _limit(pattern: str, given: Rate | Concurrency) -> Limit:
    per = validate.duration(given.per, "per") if isinstance(given, Rate) else None
    # A rate's stored starts are found by this id, so it may not change.
    kind = ("concurrency" if per is None else f"rate per {per}") + (" by tenant" if given.by else "")
    return Limit(f"{kind}:{pattern}" if given.name is None else f"named:{given.name}", given, per)


def _check(limit: Rate | Concurrency) -> None:
    if limit.by is not None:
        validate.choice(limit.by, "by", ("tenant",))
    if limit.name is not None:
        validate.name(limit.name, "name")
    if not callable(limit.count):
        validate.integer(limit.count, "count", least=1)
    elif limit.by is None:
        raise InvalidInput("count can be a function of the tenant only with by='tenant'.", "count")
