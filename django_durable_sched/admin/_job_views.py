"""A job's page, and the views that add, edit, preview and backfill."""

from datetime import datetime
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed, HttpResponseRedirect, JsonResponse
from django.template.loader import render_to_string
from django.urls import URLPattern
from django.utils import timezone
from django.utils.translation import gettext, ngettext

from .. import jobs, schedules, tenancy
from ..models import Job, OutboxEvent
from . import _fields, _job_page
from ._backfill import BackfillForm
from ._job_form import JobForm
from ._preview import preview_of
from ._schedule_form import ScheduleForm
from ._table import Table

_MOST_TOPICS = 200


class JobViews(Table):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("add/", self.add_view, "add"),
            self.route("preview/", self.preview_view, "preview"),
            self.route("<str:object_id>/backfill/", self.backfill_view, "backfill"),
            self.route("<str:object_id>/delete/", self.delete_view, "delete"),
            *super().get_urls(),
        ]

    def details(self, request: HttpRequest, row: Job, now: datetime) -> dict[str, Any]:
        may_change, page = self.may(request, "change", row), _job_page.context(row, now)
        return {
            **page,
            "edit_url": self.url("job_change", row.pk) if may_change else "",
            "backfill_url": self.url("job_backfill", row.pk) if may_change and page["can_fire"] else "",
            "delete_url": self.url("job_delete", row.pk) if self.may(request, "delete", row) else "",
            "events_url": self.url("outboxevent_changelist") if self.may_view(request, OutboxEvent) else "",
        }

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        self.require(request, "add")
        return self._edit(request, None)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        job = self.row(request, object_id)
        return self._edit(request, job) if self.may(request, "change", job) else super().change_view(request, object_id)

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        return self.action_view(request, object_id, "delete")

    def preview_view(self, request: HttpRequest) -> HttpResponse:
        """The form's preview, and the errors of its schedule fields, for what has been typed so far."""
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        job = self.row(request, request.GET["job"], "change") if "job" in request.GET else None
        if job is None:
            self.require(request, "add")
        form = ScheduleForm(request.POST, job)
        preview = preview_of(form, tenancy.tenant_of(request))
        errors = {
            name: [text for error in found if error.code != "required" for text in error]
            for name, found in form.errors.as_data().items()
        }
        html = render_to_string("durable_sched/admin/parts/preview.html", {"preview": preview})
        return JsonResponse({"html": html, "errors": {name: errors.get(name, []) for name in form.fields}})

    def backfill_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        job = self.row(request, object_id, "change")
        form = BackfillForm(job, request.POST if request.method == "POST" else request.GET or None)
        if request.method == "POST" and (count := form.run()) is not None:
            text = ngettext("Queued %(count)d run.", "Queued %(count)d runs.", count)
            messages.success(request, text % {"count": count})
            self.log_change(request, job, gettext("Backfill"))
            return HttpResponseRedirect(self.url_of(job))
        title = gettext("Backfill %(name)s") % {"name": job.name}
        return self._render_form(request, "backfill", title, job, form=form, plan=form.plan())

    def _topics(self, scope: tenancy.Scope) -> list[str]:
        """Those to suggest. A topic in the code may be named after a tenant, so each sees only those of its jobs."""
        if scope.tenant is None:
            return _fields.known_topics()
        used = scope.limit(jobs.find()).order_by("topic").values_list("topic", flat=True).distinct()
        return list(filter(scope.may_use, used[:_MOST_TOPICS]))

    def _edit(self, request: HttpRequest, job: Job | None) -> HttpResponse:
        scope = tenancy.scope_of(request)
        form = JobForm(request.POST if request.method == "POST" else None, job, scope)
        if form.is_bound and (saved := form.save()):
            if job:
                self.log_change(request, saved, gettext("Edit"))
            else:
                self.log_addition(request, saved, [{"added": {}}])
            messages.success(request, gettext("Saved the job “%(name)s”.") % {"name": saved.name})
            return HttpResponseRedirect(self.url_of(saved) if self.may(request, "view") else self.url("job_add"))
        return self._render_form(
            request,
            "job_form",
            gettext("Edit %(name)s") % {"name": job.name} if job else gettext("Add job"),
            job,
            form=form,
            preview=preview_of(ScheduleForm(form.data if form.is_bound else form.initial, job), scope.tenant),
            preview_url=self.url("job_preview", **({"job": job.pk} if job else {})),
            source=jobs.declared_by(job) if job else "",
            topics=self._topics(scope),
            zones=schedules.zone_names(),
        )

    def _render_form(
        self, request: HttpRequest, template: str, title: str, job: Job | None, **context: Any
    ) -> HttpResponse:
        back = self.url_of(job) if job else self.url("job_changelist")
        zone = timezone.get_current_timezone_name()
        return self.render(request, template, title, object=job, back=back, nested=True, zone=zone, **context)
