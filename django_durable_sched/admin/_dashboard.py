"""The dashboard: health, recent outcomes, and what needs attention."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from django.db.models import QuerySet
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from .. import health
from .._core import conf
from .._present import human_time
from ..models import Job, OutboxEvent, ParkedNotification
from ..tenants import tenancy
from . import _chart, _job_page, _pauses
from ._screens import REGISTRY, Screen, ScreenAdmin

_UPCOMING = 6
_MOST_TOPICS = 10
_MOST_PAUSES = 10


class Dashboard(Screen):
    class Meta(Screen.Meta):
        apps = REGISTRY
        verbose_name = verbose_name_plural = _("dashboard")


class DashboardAdmin(ScreenAdmin):
    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return self.may_view(request, Job) or self.may_view(request, OutboxEvent)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        self.require(request, "view")
        tenant, title = tenancy.tenant_of(request), gettext("Dashboard")
        report = health.check(tenant)
        if (now := report.checked_at) is None:
            return self.render(request, "dashboard", title, report=report, scheduler_alive=True)
        links = {
            name: self.list_url(request, model)
            for name, model in (("jobs", Job), ("events", OutboxEvent), ("notifications", ParkedNotification))
        }
        return self.render(
            request,
            "dashboard",
            title,
            report=report,
            links=links,
            lag=human_time.roughly(report.tick_lag) if report.tick_lag >= timedelta(seconds=1) else "",
            depth=sum((queue.depth for queue in report.queues), health.Count()),
            running=sum(queue.running for queue in report.queues),
            attention=list(_attention(report, links)),
            **_pauses.listed(request, now, links["events"], _MOST_PAUSES),
            topics_url=self.url("topics_changelist") if self.may_view(request, OutboxEvent) else "",
            coming_url=self.url("coming_changelist"),
            long_runs=[
                (run, human_time.roughly(run.age), links["events"] and self.url("outboxevent_detail", run.id))
                for run in report.long_runs
            ],
            charts=[
                {"label": gettext("Last hour"), **_chart.chart(health.outcomes("hour", tenant))},
                {"label": gettext("Last 24 hours"), **_chart.chart(health.outcomes("day", tenant))},
            ],
            queues=[(queue, queue.oldest_age and human_time.roughly(queue.oldest_age)) for queue in report.queues],
            nodes=[(node, human_time.roughly(now - node.started_at)) for node in report.nodes],
            upcoming=_upcoming(self.own_jobs(request), now) if links["jobs"] else [],
        )


def _upcoming(jobs: QuerySet[Job], now: datetime) -> list[dict[str, Any]]:
    active = jobs.filter(status="active", next_fire_at__isnull=False)
    # One query for each application, in this order, so that the index `sched_job_due` serves it.
    due = active.defer("payload").order_by(Coalesce("revisit_at", "next_fire_at"))
    first = [job for app in conf.get().apps for job in due.filter(app=app)[:_UPCOMING]]
    first.sort(key=lambda job: (job.next_fire_at, job.name))
    return [{"object": job, **_job_page.timing(job, now)} for job in first[:_UPCOMING]]


def _attention(report: health.Report, links: dict[str, str]) -> Iterator[dict[str, Any]]:
    def item(tone: str, text: str, section: str, **query: str) -> dict[str, Any]:
        return {"tone": tone, "text": text, "url": links[section] and f"{links[section]}?{urlencode(query)}"}

    if count := report.dead_jobs:
        text = ngettext(
            "%(count)s job is dead: its schedule cannot be read",
            "%(count)s jobs are dead: their schedules cannot be read",
            count,
        )
        yield item("dead", text % {"count": count}, "jobs", status="dead")
    if dead := report.dead_events:
        text = ngettext("%(count)s event is dead", "%(count)s events are dead", dead.value)
        yield item("dead", text % {"count": dead}, "events", state="dead")
    for topic in report.unhandled_topics[:_MOST_TOPICS]:
        text = ngettext(
            "Nobody handles “%(topic)s”: %(count)s event waits",
            "Nobody handles “%(topic)s”: %(count)s events wait",
            topic.depth.value,
        )
        text %= {"topic": topic.topic, "count": topic.depth}
        yield item("missed", text, "events", state="pending", topic=topic.topic, queue=topic.queue)
    if (more := len(report.unhandled_topics) - _MOST_TOPICS) > 0:
        text = ngettext("Nobody handles %(count)d more topic", "Nobody handles %(count)d more topics", more)
        yield item("missed", text % {"count": more}, "events", state="pending")
    if (old := report.parked.old) and report.parked.oldest_age:
        text = ngettext(
            "%(count)s notification has been parked for %(age)s",
            "%(count)s notifications have been parked for up to %(age)s",
            old.value,
        )
        text %= {"count": old, "age": human_time.roughly(report.parked.oldest_age)}
        yield item("missed", text, "notifications", state="parked")
