from django.urls import path
from unfold.sites import UnfoldAdminSite

from django_durable_sched.admin import register

site = UnfoldAdminSite()
register(site)
urlpatterns = [path("admin/", site.urls)]
