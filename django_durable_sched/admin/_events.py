"""The event list, an event's page, and the repair of an unreadable payload."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Substr
from django.db.models.lookups import Contains
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.dateparse import parse_datetime
from django.utils.translation import gettext, ngettext_lazy
from django.utils.translation import gettext_lazy as _

from .. import codec, db, lookups, outbox, records, registry, tenancy
from ..exceptions import SchedError
from ..lookups import RETRYABLE
from ..models import Job, OutboxEvent
from . import _display, _fields, _listing
from ._actions import Action
from ._listing import Page, parameter
from ._table import Table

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


class RepairForm(_fields.Form):
    payload = _fields.JsonTextField(label=_("Payload"), required=False, help_text=_("JSON that the handler is given."))


class EventAdmin(Table):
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

    def details(self, request: HttpRequest, row: OutboxEvent, now: datetime) -> dict[str, Any]:
        return {
            "job_url": self._job_url(request, row),
            "waiting": outbox.why_waiting(row.id) if row.state == "pending" else [],
            "payload": _display.payload(row.payload),
            "repair_url": self.url("outboxevent_change", row.pk) if self._may_repair(request, row) else "",
            "failures": [_failure(error, now) for error in reversed(row.errors) if isinstance(error, dict)],
            "steps": _finished_steps(row),
            "facts": _facts(row, now),
        }

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        event = self.row(request, object_id)
        if not self._may_repair(request, event):
            return super().change_view(request, object_id)
        form = RepairForm(request.POST if request.method == "POST" else None, initial={"payload": event.payload.text})
        if form.is_valid():
            try:
                outbox.repair(event.id, form.cleaned_data["payload"])
            except SchedError as error:
                form.refuse(error)
            else:
                self.log_change(request, event, gettext("Repair the payload"))
                messages.success(request, gettext("Saved the payload."))
                return HttpResponseRedirect(self.url_of(event))
        title = gettext("Repair the payload")
        return self.render(request, "repair", title, form=form, object=event, back=self.url_of(event), nested=True)

    def _may_repair(self, request: HttpRequest, event: OutboxEvent) -> bool:
        return (
            isinstance(event.payload, codec.Unreadable)
            and self.may(request, "change", event)
            and tenancy.scope_of(request).may_use(event.topic)
        )

    def _job_url(self, request: HttpRequest, event: OutboxEvent) -> str:
        live = db.objects(Job).filter(id=event.job_id or 0, deleted_at=None)
        return self.url("job_detail", event.job_id) if self.may_view(request, Job) and live.exists() else ""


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


def _finished_steps(event: OutboxEvent) -> list[tuple[str, str]]:
    """Each one's name, and its result if it is among the first few, which the event's own row holds."""
    held = event.steps if isinstance(event.steps, dict) else {}
    shown = {step.name: "" for step in outbox.steps(event.id) if step.state == "done"}
    return list((shown | {name: _display.pretty(codec.decode(text)) for name, text in held.items()}).items())


def _failure(error: dict[str, Any], now: datetime) -> dict[str, Any]:
    return {**error, "when": _display.when(parse_datetime(str(error.get("at"))), now)}


def _facts(event: OutboxEvent, now: datetime) -> list[tuple[str, object]]:
    handler, context = registry.handler_for(event.topic), event.context if isinstance(event.context, dict) else {}
    attempts = gettext("%(count)d of %(most)d") % {"count": event.attempts, "most": event.max_attempts or 0}
    facts = [
        (gettext("handler"), handler and registry.dotted_path(handler.function)),
        (gettext("queue"), event.queue),
        (gettext("priority"), event.priority),
        (gettext("ordering key"), event.ordering_key),
        (gettext("tenant"), event.tenant),
        (gettext("project"), event.project),
        (gettext("application"), event.app),
        (gettext("Published by"), context.get("actor")),
        (gettext("attempts"), attempts if event.max_attempts else event.attempts),
        (gettext("period"), event.period),
        (gettext("missed before it"), event.missed_count),
        (gettext("scheduled for"), _display.when(event.scheduled_for, now)),
        (gettext("created"), _display.when(event.created_at, now)),
        (gettext("Due"), event.state == "pending" and _display.when(records.due(event), now)),
        (gettext("expires"), _display.when(event.expires_at, now)),
        (gettext("started"), _display.when(event.started_at, now)),
        (gettext("finished"), _display.when(event.finished_at, now)),
        (gettext("Took"), _display.took(event.started_at, event.finished_at)),
        (gettext("Worker"), event.worker),
        (gettext("Uid"), str(event.uid)),
    ]
    return _display.facts(facts)
