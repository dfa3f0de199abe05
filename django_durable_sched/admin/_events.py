"""The event list."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Substr
from django.db.models.lookups import Contains
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext_lazy

from .. import db, lookups, outbox, records, tenancy
from ..lookups import RETRYABLE
from ..models import OutboxEvent
from . import _display, _listing
from ._actions import Action
from ._event_page import EventPage
from ._listing import Page, parameter

#: How many rows one page reads, for a filter and for a text search. An index for them would slow every write.
FILTER_WINDOW = 250_000
SEARCH_WINDOW = 50_000
_SEARCHED_CHARACTERS = 1000

_OPERATIONS = [
    Action(
        "retry",
        _("Retry"),
        lambda request, ids: outbox.retry_many(db.objects(OutboxEvent).filter(id__in=ids)),
        ngettext_lazy("Queued %(count)d event again.", "Queued %(count)d events again.", "count"),
        states=RETRYABLE,
        leaves="pending",
    ),
    Action(
        "cancel",
        _("Cancel"),
        lambda request, ids: outbox.cancel_many(db.objects(OutboxEvent).filter(id__in=ids)),
        ngettext_lazy("Cancelled %(count)d event.", "Cancelled %(count)d events.", "count"),
        states=("pending",),
        leaves="cancelled",
    ),
]


class EventAdmin(EventPage):
    template_prefix = "event"
    operations = _OPERATIONS
    unlisted = ("payload", "errors", "steps", "context")
    search_help_text = _("Topic, job, error, payload or #id")

    def matching(self, request: HttpRequest) -> QuerySet[OutboxEvent]:
        state, job = parameter(request, "state"), parameter(request, "job")
        fired_by = Q(job=_listing.number(job) or 0) if job else None
        indexed = self._indexed(request, state=state or None, job=fired_by, by_finish=_by_finish(request))
        return super().matching(request).filter(indexed)

    def _indexed(self, request: HttpRequest, **more: Any) -> Q:
        return lookups.listed(tenant=self.listed_tenant(request), topic=parameter(request, "topic") or None, **more)

    def search(self, rows: QuerySet[OutboxEvent], text: str) -> QuerySet[OutboxEvent]:
        if identity := _identity(text):
            return rows.filter(identity)
        opening = Substr("payload", 1, _SEARCHED_CHARACTERS, output_field=TextField())
        in_names = Q(topic__icontains=text) | Q(job_name__icontains=text) | Q(reason__icontains=text)
        return rows.filter(in_names | Q(Contains(opening, text)))

    def page(self, request: HttpRequest, rows: QuerySet[OutboxEvent]) -> Page:
        text, state = parameter(request, "q"), parameter(request, "state")
        if _by_finish(request):
            return _listing.by_number(request, rows.order_by("-finished_at", "-id"))
        unindexed = text or parameter(request, "queue") or tenancy.tenant_of(request) == ""
        if not unindexed or _identity(text) or parameter(request, "job") or (state in lookups.UNFINISHED and not text):
            return _listing.by_id(request, rows)
        window = SEARCH_WINDOW if text else FILTER_WINDOW
        return _listing.by_id(request, rows, window=window, among=self._indexed(request))

    def describe(self, request: HttpRequest, rows: Sequence[OutboxEvent], now: datetime) -> list[dict[str, Any]]:
        return [
            {"when": _display.when(_moment(event), now), "took": _display.took(event.started_at, event.finished_at)}
            for event in rows
        ]


def _by_finish(request: HttpRequest) -> bool:
    return parameter(request, "state") in RETRYABLE and not parameter(request, "q")


def _identity(text: str) -> Q | None:
    """A search for "#42" or for a uid is for one event. A bare number is more often an order's, in a payload."""
    if text.startswith("#") and (id := _listing.number(text[1:])) is not None:
        return Q(id=id)
    with suppress(ValueError):
        return Q(uid=UUID(text))
    return None


def _moment(event: OutboxEvent) -> datetime | None:
    """When it finished, or started, or is due."""
    return event.finished_at or (event.started_at if event.state == "running" else None) or records.due(event)
