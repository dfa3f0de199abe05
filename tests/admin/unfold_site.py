from django.urls import path
from unfold.admin import ModelAdmin
from unfold.sites import UnfoldAdminSite

from django_durable_sched.admin import EventAdmin, JobAdmin, NotificationAdmin, register
from django_durable_sched.models import Job, OutboxEvent, ParkedNotification

site = UnfoldAdminSite()
for model, ours in ((Job, JobAdmin), (OutboxEvent, EventAdmin), (ParkedNotification, NotificationAdmin)):
    site.register(model, type(ours.__name__, (ours, ModelAdmin), {}))
register(site)
urlpatterns = [path("admin/", site.urls)]
