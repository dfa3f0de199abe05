"""Pages that list no table, but have an entry in the admin's menu, which lists only models."""

from copy import copy
from typing import Any

from django.apps import apps as installed
from django.apps.registry import Apps
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from ..models import Job, OutboxEvent
from . import _pages
from ._base import APP_LABEL, Section


def _own_registry() -> Apps:
    # Themes name a model's app from `opts.app_config`, which is looked up in the model's registry.
    registry, config = Apps(), copy(installed.get_app_config(APP_LABEL))
    config.apps, config.models = registry, registry.all_models[APP_LABEL]
    registry.app_configs[APP_LABEL] = config
    return registry


#: A model in it has no table, migration or permission, and `apps.get_models()` does not return it.
REGISTRY = _own_registry()


class Screen(models.Model):
    """The stand-in model of a page that lists no table."""

    class Meta:
        abstract = True
        app_label = APP_LABEL
        apps = REGISTRY
        managed = False

    def __str__(self) -> str:
        return str(capfirst(self._meta.verbose_name))


class ScreenAdmin(Section):
    """The admin of a page that lists no table. A subclass gives `show` and `has_view_permission`."""

    def show(self, request: HttpRequest) -> HttpResponse:
        raise NotImplementedError

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        self.require(request, "view")
        return self.show(request)

    def get_urls(self) -> list[URLPattern]:
        return [self.route("", self.changelist_view, "changelist")]

    def get_queryset(self, request: HttpRequest) -> models.QuerySet[Any]:
        return models.QuerySet(self.model).none()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    has_delete_permission = has_change_permission


class Dashboard(Screen):
    class Meta(Screen.Meta):
        verbose_name = verbose_name_plural = _("dashboard")


class DashboardAdmin(ScreenAdmin):
    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return self.may_view(request, Job) or self.may_view(request, OutboxEvent)

    def show(self, request: HttpRequest) -> HttpResponse:
        return _pages.dashboard.view(self, request)


class Coming(Screen):
    class Meta(Screen.Meta):
        verbose_name = verbose_name_plural = _("coming fires")


class ComingAdmin(ScreenAdmin):
    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return self.may_view(request, Job)

    def show(self, request: HttpRequest) -> HttpResponse:
        return _pages.coming.view(self, request)


class Topics(Screen):
    class Meta(Screen.Meta):
        verbose_name = verbose_name_plural = _("topics and queues")


class TopicsAdmin(ScreenAdmin):
    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return self.may_view(request, OutboxEvent)

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return self.may_elsewhere(request, "change", OutboxEvent)

    def show(self, request: HttpRequest) -> HttpResponse:
        return _pages.topics.view(self, request)
