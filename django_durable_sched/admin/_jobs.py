"""The job list, a job's page, and the views that create, edit and backfill."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any

from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext_lazy

from .. import human_time, jobs
from ..models import Job, OutboxEvent
from . import _job_page, _listing
from ._actions import Action
from ._job_views import JobViews
from ._listing import Page

RUNS_IN_STRIP = 10

_OPERATIONS = [
    Action(
        "trigger",
        _("Run now"),
        lambda request, job: jobs.trigger(job.name, tenant=job.tenant),
        ngettext_lazy("Queued a run of %(count)d job.", "Queued a run of %(count)d jobs.", "count"),
    ),
    Action(
        "pause",
        _("Pause"),
        lambda request, job: jobs.pause(job.name, tenant=job.tenant),
        ngettext_lazy("Paused %(count)d job.", "Paused %(count)d jobs.", "count"),
        states=("active", "dead"),
    ),
    Action(
        "resume",
        _("Resume"),
        lambda request, job: jobs.resume(job.name, tenant=job.tenant),
        ngettext_lazy("Resumed %(count)d job.", "Resumed %(count)d jobs.", "count"),
        states=("paused", "dead"),
    ),
    Action(
        "delete",
        _("Delete"),
        lambda request, job: jobs.delete(job.name, tenant=job.tenant, cancel_pending="cancel_pending" in request.POST),
        ngettext_lazy("Deleted %(count)d job.", "Deleted %(count)d jobs.", "count"),
        permission="delete",
        warning=_("A deleted job never fires again. Its events are kept."),
        options={"cancel_pending": _("Also cancel the runs that are owed or pending")},
    ),
]


class JobAdmin(JobViews):
    template_prefix = "job"
    state_field = "status"
    can_add = True
    operations = _OPERATIONS
    lock_order = ("tenant", "name")
    unlisted = ("payload",)
    ordering = ("name", "tenant")
    search_fields = ("name", "topic")
    search_help_text = _("Name or topic")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        return super().get_queryset(request).filter(deleted_at=None).order_by(*self.ordering)

    def search(self, rows: QuerySet[Job], text: str) -> QuerySet[Job]:
        return rows.filter(Q(name__icontains=text) | Q(topic__icontains=text))

    def page(self, request: HttpRequest, rows: QuerySet[Job]) -> Page:
        if _listing.parameter(request, "sort") == "next":
            # Of the statuses, "active" sorts first, and only an active job is going to fire.
            rows = rows.order_by("status", F("next_fire_at").asc(nulls_last=True), "id")
        return _listing.by_number(request, rows)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        sorts = {name: _listing.link(request, {"sort": value}) for name, value in (("name", ""), ("next", "next"))}
        add_url = self.url("job_add") if self.may(request, "add") else ""
        return super().changelist_view(request, {"sorts": sorts, "add_url": add_url, **(extra_context or {})})

    def describe(self, request: HttpRequest, rows: Sequence[Job], now: datetime) -> list[dict[str, Any]]:
        runs = jobs.last_runs(rows, RUNS_IN_STRIP)
        labels = {state: str(label) for state, label in OutboxEvent.State.choices}
        zone = timezone.get_current_timezone()
        return [{**_job_page.timing(job, now), "strip": _strip(runs[job.id], labels, zone)} for job in rows]


def _strip(runs: Sequence[jobs.Run], labels: dict[str, str], zone: tzinfo) -> str:
    """A coloured mark for each run. A page has 500, which would be slow to render with a template."""
    if not runs:
        return ""
    words = [labels.get(run.state, run.state) for run in runs]
    times = [f"{human_time.local(run.scheduled_for, zone):%Y-%m-%d %H:%M:%S %Z}" for run in runs]
    states = [run.state for run in runs]
    marks = format_html_join("", '<i class="ds-{}" title="{}: {}"></i>', zip(states, times, words, strict=True))
    return format_html('<span class="ds-strip" role="img" aria-label="{}">{}</span>', ", ".join(words), marks)
