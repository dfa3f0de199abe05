"""ORM conditions, written so that our indexes serve them."""

from django.db.models import Q

from .store import ready
from .store.base import batches

__all__ = ["RETRYABLE", "UNFINISHED", "batches", "having", "in_state", "starts_with"]

UNFINISHED = ("pending", "running")
RETRYABLE = ("dead", "cancelled", "missed", "skipped")


def in_state(state: str) -> Q:
    """The events in a state. The other conditions change no result, but a partial index is not used without them."""
    condition = Q(state=state, finished_at__isnull=state in UNFINISHED)
    if state == "pending":
        condition &= Q(state=state, turn=0) | Q(ordering_key__gt="", finished_at=None)
    return condition


def having(*, tenant: str | None = None, topic: str | None = None) -> Q:
    """The events of a tenant or topic, which an index holds in the order of their ids. None matches any."""
    condition = Q() if topic is None else Q(topic=topic, id__gt=0)
    if tenant is not None:
        condition &= Q(tenant=tenant, tenant__gt="", id__gt=0) if tenant else Q(tenant="")
    return condition


def starts_with(field: str, prefix: str) -> Q:
    """A range, because LIKE ignores letter case on SQLite."""
    return Q(**{f"{field}__range": ready.span(f"{prefix}*")})
