"""A section that lists the rows of one table, shows each, and acts on them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, ClassVar

from django.contrib import messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import Count, Max, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseNotAllowed, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import capfirst
from django.utils.translation import gettext

from .. import conf, db, tenancy
from ..lookups import batches
from . import _listing
from ._actions import MOST_ROWS, Action, perform
from ._base import Section
from ._fields import known_topics
from ._listing import Filter, Page, parameter


class Table(Section):
    state_field: ClassVar[str] = "state"
    operations: ClassVar[Sequence[Action]]
    #: The order in which rows are changed. Two requests that lock in one order cannot deadlock.
    lock_order: ClassVar[Sequence[str]] = ("id",)
    #: Columns that may be large, and that a list does not show.
    unlisted: ClassVar[Sequence[str]] = ()
    template_prefix: ClassVar[str]
    can_add: ClassVar[bool] = False

    # Options of Django's own list view, which still serves the pop-up of a `raw_id_fields` in the site's admin.
    actions = None
    show_full_result_count = False

    def filters(self, request: HttpRequest) -> list[Filter]:
        # A topic in the code may be named after a tenant.
        topics = known_topics() if tenancy.tenant_of(request) is None else []
        return [Filter("topic", gettext("Topic"), topics), Filter("queue", gettext("Queue"), conf.get().queues)]

    def search(self, rows: QuerySet[Any], text: str) -> QuerySet[Any]:
        raise NotImplementedError

    def page(self, request: HttpRequest, rows: QuerySet[Any]) -> Page:
        raise NotImplementedError

    def describe(self, request: HttpRequest, rows: Sequence[Any], now: datetime) -> list[dict[str, Any]]:
        """What the list's template shows of each row, beyond its columns."""
        raise NotImplementedError

    def details(self, request: HttpRequest, row: Any, now: datetime) -> dict[str, Any]:
        """The context of a row's own page."""
        raise NotImplementedError

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", self.changelist_view, "changelist"),
            self.route("<str:object_id>/", self.detail_view, "detail"),
            self.route("<str:object_id>/change/", self.change_view, "change"),
            self.route("<str:object_id>/history/", self.detail_view, "history"),
            self.route("<str:object_id>/<slug:name>/", self.action_view, "action"),
        ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return tenancy.scope_of(request).limit(db.objects(self.model)).defer(*self.unlisted)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.can_add and super().has_add_permission(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Only where there is an action for it. Deleting an event would let its period fire again."""
        return self._action("delete") is not None and super().has_delete_permission(request, obj)

    def row(self, request: HttpRequest, object_id: str, permission: str = "view") -> Any:
        self.require(request, permission)
        row = self.get_queryset(request).defer(None).filter(id=_listing.number(object_id) or 0).first()
        if row is None:
            text = gettext("There is no such %(name)s. It may have been deleted or pruned.")
            raise Http404(text % {"name": self.opts.verbose_name})
        self.require(request, permission, row)
        return row

    def matching(self, request: HttpRequest) -> QuerySet[Any]:
        rows = self.get_queryset(request)
        for name in (self.state_field, *(each.name for each in self._filters(request))):
            if value := parameter(request, name):
                rows = rows.filter(**{name: value})
        return self.search(rows, text) if (text := parameter(request, "q")) else rows

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        self.require(request, "view")
        if "_popup" in request.GET:
            return super().changelist_view(request, extra_context)
        if request.method == "POST":
            return self._act_on_many(request)
        page = self.page(request, self.matching(request))
        described = self.describe(request, page.rows, db.now())
        state, offered = parameter(request, self.state_field), self._permitted(request)
        return self.render(
            request,
            f"{self.template_prefix}_list",
            capfirst(self.opts.verbose_name_plural),
            rows=[{**self._common(row, offered), **more} for row, more in zip(page.rows, described, strict=True)],
            page=page,
            previous_url=_listing.link(request, page.previous),
            next_url=_listing.link(request, page.next),
            states=[
                {"label": label, "url": _listing.link(request, {self.state_field: value}), "current": value == state}
                for value, label in [("", gettext("all")), *self.model._meta.get_field(self.state_field).choices]
            ],
            filters=[{**each._asdict(), "value": parameter(request, each.name)} for each in self._filters(request)],
            kept={name: value for name in (self.state_field, "job", "sort") if (value := parameter(request, name))},
            query=parameter(request, "q"),
            search_hint=self.search_help_text,
            filtered=any(request.GET.get(name) for name in request.GET if name not in ("page", "before", "sort")),
            actions=[action for action in offered if not state or action.suits(state)],
            **(extra_context or {}),
        )

    def detail_view(self, request: HttpRequest, object_id: str) -> HttpResponse:
        row = self.row(request, object_id)
        context = {**self._common(row, self._permitted(request)), **self.details(request, row, db.now())}
        return self.render(request, self.template_prefix, context.pop("title", str(row)), **context)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        """The rest of the admin links here. For a row that cannot be edited, it shows the detail page."""
        if request.method == "POST":
            raise PermissionDenied
        return self.detail_view(request, object_id)

    def action_view(self, request: HttpRequest, object_id: str, name: str) -> HttpResponse:
        if (action := self._action(name)) is None:
            raise Http404
        row = self.row(request, object_id, action.permission)
        if action.warning and "post" not in request.POST:
            return self._ask(request, action, [row], back=self.url_of(row))
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        changed = self._perform(request, action, [row] if action.suits(getattr(row, self.state_field)) else [], 1)
        if changed and action.permission == "delete":
            return HttpResponseRedirect(self.url(f"{self.opts.model_name}_changelist"))
        back = request.POST.get("next", "")
        safe = back.startswith("/") and url_has_allowed_host_and_scheme(back, allowed_hosts=None)
        return HttpResponseRedirect(back if safe else self.url_of(row))

    def url_of(self, row: Any) -> str:
        return self.url(f"{self.opts.model_name}_detail", row.pk)

    def _act_on_many(self, request: HttpRequest) -> HttpResponse:
        if (action := self._action(request.POST.get("action", ""))) is None:
            self.require(request, "change")
            raise BadRequest("The action is unknown.")
        self.require(request, action.permission)
        everything = request.POST.get("select_across") == "1"
        # The confirmation page sends its ids in one field, since Django limits how many fields a request may have.
        ids = {_listing.number(id) or 0 for id in ",".join(request.POST.getlist(ACTION_CHECKBOX_NAME)).split(",") if id}
        if len(ids) > MOST_ROWS:
            raise BadRequest("Too many rows are selected.")
        chosen = self.matching(request) if everything else self.get_queryset(request).filter(id__in=ids)
        chosen = chosen.filter(action.suitable(self.state_field)).order_by(*self.lock_order)
        rows = [row for row in chosen[: MOST_ROWS + 1] if self.may(request, action.permission, row)]
        if everything and action.leaves and (len(rows) > MOST_ROWS or "up_to" in request.POST):
            return self._act_on_all(request, action, chosen, rows)
        if len(rows) > MOST_ROWS and action.states is None and action.permission != "delete":
            # After an action such as "Run now" its rows still match, so doing the rest would repeat it on these.
            text = gettext("Over %(count)d match, so nothing changed. Narrow the list first.")
            messages.error(request, text % {"count": MOST_ROWS})
        elif rows and (everything or (action.warning and "post" not in request.POST)):
            return self._ask(request, action, rows, back=request.get_full_path())
        else:
            self._perform(request, action, rows, 0 if everything else len(ids))
        return HttpResponseRedirect(request.get_full_path())

    def _act_on_all(
        self, request: HttpRequest, action: Action, chosen: QuerySet[Any], first: list[Any]
    ) -> HttpResponse:
        """Ask about more rows than a form could name, then change them. Any newer than it counted are left alone."""
        ids, back = chosen.order_by().values_list("id", flat=True), request.get_full_path()
        if (up_to := _listing.number(request.POST.get("up_to", ""))) is None:
            return self._ask(
                request, action, first[:MOST_ROWS], back, **ids.aggregate(count=Count("id"), up_to=Max("id"))
            )
        # The ids are read once, so that an event which dies again meanwhile is not retried again.
        wanted, listed = sorted(ids.filter(id__lte=up_to)), db.objects(self.model).defer(*self.unlisted)
        rows = (row for batch in batches(wanted) for row in listed.filter(id__in=batch))
        self._perform(request, action, (row for row in rows if self.may(request, action.permission, row)), len(wanted))
        return HttpResponseRedirect(back)

    def _ask(self, request: HttpRequest, action: Action, rows: Sequence[Any], back: str, **extent: int) -> HttpResponse:
        rows, more = rows[:MOST_ROWS], len(rows) > MOST_ROWS
        selection = {"ids": ",".join(str(row.pk) for row in rows), "count": len(rows), **extent}
        return self.render(
            request, "confirm", action.label, action=action, rows=rows, more=more, back=back, nested=True, **selection
        )

    def _perform(self, request: HttpRequest, action: Action, rows: Iterable[Any], asked: int) -> int:
        from django.contrib.admin.models import CHANGE, DELETION, LogEntry  # only where the admin is installed

        flag = DELETION if action.permission == "delete" else CHANGE
        user_id: Any = request.user.pk
        log = partial(LogEntry.objects.log_actions, user_id, action_flag=flag, change_message=str(action.label))
        return perform(request, action, rows, asked, log)

    def _common(self, row: Any, offered: Sequence[Action]) -> dict[str, Any]:
        state, url = getattr(row, self.state_field), self.url_of(row)
        return {
            "object": row,
            "url": url,
            "state": state,
            "state_label": getattr(row, f"get_{self.state_field}_display")(),
            "buttons": [action for action in offered if action.suits(state) and not action.warning],
        }

    def listed_tenant(self, request: HttpRequest) -> str | None:
        """The tenant that a list is held to or filtered by, for its index. Rows with no tenant are not in that."""
        own = tenancy.tenant_of(request)
        return (parameter(request, "tenant") if own is None else own) or None

    def _filters(self, request: HttpRequest) -> list[Filter]:
        tenant = [Filter("tenant", gettext("Tenant"))] if tenancy.tenant_of(request) is None else []
        return [*self.filters(request), *tenant]

    def _permitted(self, request: HttpRequest) -> list[Action]:
        return [action for action in self.operations if self.may(request, action.permission)]

    def _action(self, name: str) -> Action | None:
        return next((action for action in self.operations if action.name == name), None)
