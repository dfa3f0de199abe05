"""Pages that list no table, but have a line in the admin's menu, which lists only models."""

from copy import copy
from typing import Any

from django.apps import apps as installed
from django.apps.registry import Apps
from django.db import models
from django.http import HttpRequest
from django.urls import URLPattern
from django.utils.text import capfirst

from .. import db
from .._core import conf
from ..models import Job
from ..tenants import tenancy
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
    """The stand-in model of such a page. A subclass sets `Meta.apps` to `REGISTRY`."""

    class Meta:
        abstract = True
        app_label = APP_LABEL
        managed = False

    def __str__(self) -> str:
        return str(capfirst(self._meta.verbose_name))


class ScreenAdmin(Section):
    """A subclass gives `changelist_view` and `has_view_permission`."""

    def get_urls(self) -> list[URLPattern]:
        return [self.route("", self.changelist_view, "changelist")]

    def get_queryset(self, request: HttpRequest) -> models.QuerySet[Any]:
        return models.QuerySet(self.model).none()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    has_delete_permission = has_change_permission

    def list_url(self, request: HttpRequest, model: type[models.Model]) -> str:
        """Empty if this user may not see that list."""
        return self.url(f"{model._meta.model_name}_changelist") if self.may_view(request, model) else ""

    def own_jobs(self, request: HttpRequest) -> models.QuerySet[Job]:
        """Those that the job list would show, if this application fires them."""
        site = self.admin_site
        listed = site.get_model_admin(Job).get_queryset(request) if site.is_registered(Job) else db.objects(Job).all()
        return tenancy.scope_of(request).limit(listed).filter(app__in=conf.get().apps, deleted_at=None)
