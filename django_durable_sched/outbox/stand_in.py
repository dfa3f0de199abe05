"""An `Event` that has no row, for calling a handler or a task directly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, TypedDict
from uuid import UUID, uuid4

from .. import codec, conf, validate
from ..exceptions import InvalidInput
from ..store.leases import Claim
from ._event import Event, running

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Attributes(TypedDict, total=False):
    id: int
    uid: UUID | str
    tenant: str
    project: str
    attempt: int
    job_name: str
    scheduled_for: datetime | None
    local_time: datetime | None
    period: str
    missed_count: int


class _StandIn(Event):
    __slots__ = ()

    def step(self, name: str, fn: Callable[[], Any], *, atomic: bool = False) -> Any:
        name = validate.name(name, "name")
        return codec.decode(codec.encode(fn(), f"The result of step {name!r}"))

    def _store_step(self, name: str, encoded: str) -> None:
        pass


def event(topic: str = "test", payload: Any = None, **attributes: "Unpack[Attributes]") -> Event:
    """An event to call a handler with. Its steps just run, and nothing is stored."""
    for name in attributes:
        validate.choice(name, "the attribute", Attributes.__annotations__)
    given: dict[str, Any] = dict(attributes)
    moment = validate.optional(validate.moment)(given.get("scheduled_for") or given.get("local_time"), "scheduled_for")
    now, text = datetime.now(timezone.utc), codec.encode(payload)
    columns: dict[str, Any] = {
        **{name: validate.name(given.get(name, ""), name, blank=True) for name in _NAMES},
        **dict.fromkeys(("run_at", "created_at", "started_at"), now),
        **_FIXED,
    }
    claim = Claim(
        **columns,
        id=validate.integer(given.get("id", 0), "id", most=2**63 - 1),
        uid=_uid(given.get("uid") or uuid4()),
        topic=validate.name(topic, "topic"),
        payload=text,
        attempt=validate.integer(given.get("attempt", 1), "attempt", least=1),
        missed_count=validate.integer(given.get("missed_count", 0), "missed_count", least=0),
        scheduled_for=moment,
        zone=getattr(getattr(given.get("local_time"), "tzinfo", None), "key", ""),
        app=conf.get().app_name,
        queue=conf.default_queue(),
    )
    # Through the codec, so that the handler sees what a worker would give it.
    return _StandIn(claim, codec.decode(text))


@contextmanager
def calling(event: Event) -> Iterator[None]:
    """Make an event the `current_event()` for a block."""
    token = running.set(event)
    try:
        yield
    finally:
        running.reset(token)


_NAMES = ("tenant", "project", "job_name", "period")
_FIXED: dict[str, Any] = {
    **dict.fromkeys(("token", "priority"), 0),
    **dict.fromkeys(("ordering_key", "worker"), ""),
    **dict.fromkeys(("job_id", "expires_at", "context")),
    "alone": False,
    "fresh": True,
}


def _uid(given: object) -> str:
    try:
        return UUID(str(given)).hex
    except ValueError:
        raise InvalidInput(f"uid must be a UUID, not {validate.show(given)}.", "uid") from None
