"""A site that subclasses the three admins in the usual ways."""

from django.contrib import admin
from django.urls import path

from django_durable_sched.admin import EventAdmin, JobAdmin, NotificationAdmin, register
from django_durable_sched.models import Job, OutboxEvent, ParkedNotification

site = admin.AdminSite(name="extended")


class Extras:
    list_display = ("id", "shout")
    list_filter = ("tenant",)
    search_fields = ("=tenant",)

    @admin.display
    def shout(self, row):
        return f"{row.tenant.upper()}!"

    @admin.action
    def count(self, request, queryset):
        self.message_user(request, f"Counted {sorted({row.tenant for row in queryset})}.")

    def get_queryset(self, request):
        return super().get_queryset(request).exclude(tenant="hidden")


@admin.register(Job, site=site)
class OwnJobs(Extras, JobAdmin):
    actions = (*JobAdmin.actions, "count")


@admin.register(OutboxEvent, site=site)
class OwnEvents(Extras, EventAdmin):
    actions = (*EventAdmin.actions, "count")


@admin.register(ParkedNotification, site=site)
class OwnNotifications(Extras, NotificationAdmin):
    actions = (*NotificationAdmin.actions, "count")


register(site)
urlpatterns = [path("admin/", site.urls)]
