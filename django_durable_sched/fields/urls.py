"""The widget's live preview: `path("schedules/", include("django_durable_sched.fields.urls"))`."""

from django.urls import path

from ._preview import preview

app_name = "durable_sched_fields"
urlpatterns = [path("preview/", preview, name="preview")]
