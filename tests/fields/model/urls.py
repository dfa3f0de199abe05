from django.contrib import admin
from django.urls import path

from .reports.models import Customer, Report


class ReportInline(admin.TabularInline):
    model = Report


site = admin.AdminSite(name="reports")
site.register(Customer, inlines=[ReportInline])
site.register(Report, list_display=["id", "schedule", "schedule_job"], readonly_fields=["schedule"])

urlpatterns = [path("", site.urls)]
