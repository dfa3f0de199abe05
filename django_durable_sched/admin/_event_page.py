"""An event's page, and the repair of an unreadable payload."""

from datetime import datetime
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.dateparse import parse_datetime
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import codec, db, outbox, records, registry, tenancy
from ..exceptions import SchedError
from ..models import Job, OutboxEvent
from . import _display, _fields
from ._table import Table


class RepairForm(_fields.Form):
    payload = _fields.JsonTextField(label=_("Payload"), required=False, help_text=_("JSON that the handler is given."))


class EventPage(Table):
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
