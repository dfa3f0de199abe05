"""The scheduler's pages in Django's admin. They are on the default site as soon as the admin is installed."""

from django.apps import apps
from django.contrib import admin

from ..models import Job, OutboxEvent, ParkedNotification
from ._events import EventAdmin
from ._jobs import JobAdmin
from ._notifications import NotificationAdmin
from ._screens import Coming, ComingAdmin, Dashboard, DashboardAdmin, Topics, TopicsAdmin

__all__ = ["EventAdmin", "JobAdmin", "NotificationAdmin", "register"]


def register(site: admin.AdminSite) -> None:
    """Add the scheduler's pages to a site. A model that the site has already is left to it."""
    for model, section in (
        (Dashboard, DashboardAdmin),
        (Coming, ComingAdmin),
        (Topics, TopicsAdmin),
        (Job, JobAdmin),
        (OutboxEvent, EventAdmin),
        (ParkedNotification, NotificationAdmin),
    ):
        if not site.is_registered(model):
            site.register(model, section)


if apps.is_installed("django.contrib.admin"):
    register(admin.site)
