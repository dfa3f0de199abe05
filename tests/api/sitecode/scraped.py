from django.urls import include, path

from django_durable_sched import metrics

urlpatterns = [path("", include("tests.api.urls")), path("metrics", metrics.view(token="for-tests-only"))]
