"""The notification list, and a notification's page."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Left
from django.http import HttpRequest
from django.utils.translation import gettext, ngettext_lazy
from django.utils.translation import gettext_lazy as _

from .. import lookups, notifications, registry
from ..models import ParkedNotification
from . import _display, _listing
from ._actions import Action
from ._listing import Filter, Page, parameter
from ._table import Table

WINDOW = 50_000
_OPENING = 200

_OPERATIONS = [
    Action(
        "offer",
        _("Offer now"),
        lambda request, ids: notifications.offer_now(ids),
        ngettext_lazy(
            "%(count)d notification is due an offer now.", "%(count)d notifications are due an offer now.", "count"
        ),
        states=("parked",),
        leaves="parked",
    ),
    Action(
        "drop",
        _("Drop"),
        lambda request, ids: notifications.drop(ids),
        ngettext_lazy("Dropped %(count)d notification.", "Dropped %(count)d notifications.", "count"),
        states=("parked",),
        leaves="dropped",
    ),
    Action(
        "restore",
        _("Restore"),
        lambda request, ids: notifications.restore(ids),
        ngettext_lazy("Restored %(count)d notification.", "Restored %(count)d notifications.", "count"),
        states=("dropped",),
        leaves="parked",
    ),
]


class NotificationAdmin(Table):
    template_prefix = "notification"
    operations = _OPERATIONS
    unlisted = ("text", "display_text", "meta")
    search_help_text = _("Recipient or text")

    def get_queryset(self, request: HttpRequest) -> QuerySet[ParkedNotification]:
        rows: QuerySet[ParkedNotification] = super().get_queryset(request).annotate(opening=Left("text", _OPENING))
        return rows

    def matching(self, request: HttpRequest) -> QuerySet[ParkedNotification]:
        return super().matching(request).filter(lookups.having(tenant=self.listed_tenant(request)))

    def filters(self, request: HttpRequest) -> list[Filter]:
        return [Filter("kind", _("Kind"), sorted(registry.routes)), Filter("origin", _("Origin"))]

    def search(self, rows: QuerySet[Any], text: str) -> QuerySet[Any]:
        return rows.filter(Q(recipient__icontains=text) | Q(opening__icontains=text))

    def page(self, request: HttpRequest, rows: QuerySet[ParkedNotification]) -> Page:
        indexed = parameter(request, "state") and not parameter(request, "q")
        among = lookups.having(tenant=self.listed_tenant(request))
        return _listing.by_id(request, rows, window=None if indexed else WINDOW, among=among)

    def describe(self, request: HttpRequest, rows: Sequence[ParkedNotification], now: datetime) -> list[dict[str, Any]]:
        return [{"when": _display.when(row.created_at, now)} for row in rows]

    def details(self, request: HttpRequest, row: ParkedNotification, now: datetime) -> dict[str, Any]:
        parked = row.state == "parked"
        routed = row.kind in registry.routes
        facts = [
            (gettext("recipient"), row.recipient),
            (gettext("tenant"), row.tenant),
            (gettext("application"), row.app),
            (gettext("origin"), row.origin),
            (gettext("key"), row.key),
            (gettext("times declined"), row.declines),
            (gettext("recipient was busy"), row.busy and gettext("yes")),
            (gettext("created"), _display.when(row.created_at, now)),
            (gettext("restored"), _display.when(row.restored_at, now)),
            (gettext("next offer"), parked and routed and _display.when(row.offer_at, now)),
            (gettext("finished"), _display.when(row.finished_at, now)),
        ]
        return {
            "facts": _display.facts(facts),
            "payload": _display.payload(row.meta or None),
            "unrouted": parked and not routed,
        }
