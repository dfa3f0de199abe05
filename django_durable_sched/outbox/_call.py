"""The arguments of `publish`, kept to be used later."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypedDict

from .._core import validate
from .._core.tenant_names import Tenant
from ..exceptions import InvalidInput
from ._debounce import Debounce

if TYPE_CHECKING:
    from typing_extensions import Unpack


class CommonOptions(TypedDict, total=False):
    """Those that many events can share."""

    ordering_key: str
    run_at: datetime | None
    queue: str
    priority: int
    tenant: Tenant
    project: str
    app: str | None
    delay: validate.Duration | None
    expires: validate.Duration | datetime | None


class PublishOptions(CommonOptions, total=False):
    key: str | None
    debounce: Debounce | None


@dataclass(frozen=True, init=False)
class Call:
    """An event that is not published yet. `options` holds only those that were given."""

    topic: str
    payload: Any
    options: Mapping[str, Any]

    def __init__(self, topic: str, payload: Any = None, **options: "Unpack[PublishOptions]") -> None:
        refuse_unknown(options, PublishOptions.__annotations__)
        vars(self).update(topic=validate.name(topic, "topic"), payload=payload, options=options)


def refuse_unknown(options: Mapping[str, object], known: Mapping[str, object]) -> None:
    for name in options:
        if name not in known:
            hint = validate.suggestion(name, known) or f" Use one of: {', '.join(known)}."
            raise InvalidInput(f"The option {name!r} is unknown here.{hint}", name)
