"""The routes of the REST API, for `include()`."""

from .._core import extras

for _module in ("rest_framework", "django_filters", "drf_spectacular"):
    extras.require(_module, "api")

from ._routes import urlpatterns  # noqa: E402

app_name = "durable_sched"

__all__ = ["app_name", "urlpatterns"]
