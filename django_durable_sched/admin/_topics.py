"""The page of topics and queues: how their work goes, what holds it, and pausing it."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal
from urllib.parse import parse_qsl

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import db, health, outbox
from .._core import conf
from ..exceptions import InvalidInput
from ..models import OutboxEvent
from ..tenants import tenancy
from . import _chart, _display, _pauses, _traffic
from ._screens import REGISTRY, Screen, ScreenAdmin
from ._traffic import Row

_MOST_TOPICS = _MOST_PAUSES = 100
_MOST_TENANTS = 10


class Topics(Screen):
    class Meta(Screen.Meta):
        apps = REGISTRY
        verbose_name = verbose_name_plural = _("topics and queues")


class TopicsAdmin(ScreenAdmin):
    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return self.may_view(request, OutboxEvent)

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return self.may_elsewhere(request, "change", OutboxEvent)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        self.require(request, "view")
        form = _pauses.PauseForm(request.POST if request.method == "POST" else None)
        if request.method == "POST":
            self.require(request, "change")
            if _pressed_a_button(request) or _paused_by(request, form):
                return HttpResponseRedirect(request.get_full_path())
        try:
            context = self._figures(request)
        except InvalidInput as error:  # the address names a topic or a queue that none can have
            messages.error(request, _display.sentence(error))
            return HttpResponseRedirect(request.path)
        return self.render(request, "topics", gettext("Topics and queues"), form=form, **context)

    def _figures(self, request: HttpRequest) -> dict[str, Any]:
        span: Literal["hour", "day"] = "day" if request.GET.get("span") == "day" else "hour"
        only = {name: value for name in ("topic", "queue") if (value := request.GET.get(name, "").strip())}
        tenant = tenancy.tenant_of(request)
        buckets, now = health.outcomes(span, tenant, **only), db.now()
        totals, backlogs = _only(health.totals(span, tenant), only), _only(health.backlogs(tenant), only)
        minutes = (now - buckets[0].start) / timedelta(minutes=1)
        topics = _traffic.rows(("topic", "queue"), totals, backlogs, minutes, tenant)
        queues = _traffic.rows(("queue",), totals, backlogs, minutes, tenant)
        idle = [] if only else [name for name in conf.get().queues if all(row.queue != name for row in queues)]
        queues += [Row(minutes, queue=name, tenant=tenant) for name in idle]
        tenants = _traffic.rows(("tenant",), [], backlogs, minutes, None) if tenant is None else []
        limited = _traffic.limited(backlogs)
        at_limit = list(_traffic.at_their_limit(limited[: _traffic.MOST_ASKED]))
        pauses, events_url = outbox.pauses(), self.list_url(request, OutboxEvent)

        def shown(rows: Sequence[Row], name: str) -> list[dict[str, Any]]:
            return [
                {
                    "figures": row,
                    "name": getattr(row, name),
                    # Beyond the most topics that are counted apart, a handler's pattern stands for them.
                    "is_pattern": (row.topic or "").endswith("*"),
                    "query": _pauses.button(**{"topic": row.topic, "queue": row.queue, "tenant": row.tenant, **only}),
                    "paused": any(map(row.is_held_by, pauses)),
                    "at_limit": row.topic and any(backlog in row.backlogs for backlog, _reason in at_limit),
                    "pause": _pauses.button(**{name: getattr(row, name)}),
                }
                for row in rows
            ]

        label = gettext("Last hour") if span == "hour" else gettext("Last 24 hours")
        return {
            "span": span,
            "only": only,
            "only_query": _pauses.button(**only),
            "chart": {"label": label, **_chart.chart(buckets)},
            "queues": shown(queues, "queue"),
            "topics": shown(topics[:_MOST_TOPICS], "topic"),
            "more_topics": len(topics[_MOST_TOPICS:]),
            "tenants": shown(tenants[:_MOST_TENANTS], "tenant") if any(row.tenant for row in tenants) else [],
            "at_limit": at_limit,
            "unasked": len(limited[_traffic.MOST_ASKED :]),
            "events_url": events_url,
            "may_pause": self.has_change_permission(request),
            **_pauses.listed(request, now, events_url, _MOST_PAUSES),
        }


def _only(work: Sequence[Any], only: dict[str, str]) -> list[Any]:
    return [each for each in work if all(getattr(each, name) == value for name, value in only.items())]


def _pressed_a_button(request: HttpRequest) -> bool:
    for name, change in (("pause", _pauses.pause), ("resume", _pauses.resume)):
        if name in request.POST:
            try:
                change(request, dict(parse_qsl(request.POST.get(name), keep_blank_values=True)))
            except InvalidInput as error:
                messages.error(request, _display.sentence(error))
            return True
    return False


def _paused_by(request: HttpRequest, form: _pauses.PauseForm) -> bool:
    if form.is_valid():
        try:
            _pauses.pause(request, form.cleaned_data)
        except InvalidInput as error:
            form.add_error(None, _display.sentence(error))
    return not form.errors
