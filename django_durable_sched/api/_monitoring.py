"""The routes `health/` and `metrics/`."""

from typing import Any

from django.db import Error
from django.http import HttpResponse
from django.utils.log import log_response
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.throttling import BaseThrottle

from .. import health, metrics
from . import _results
from ._endpoint import Endpoint, Operation


class _Polled(Endpoint):
    """A route that a machine asks every few seconds, in an outage too."""

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, Error):  # authentication, permissions and the tenant resolver may all need the database
            return self.unavailable(None, f"The database cannot be read: {type(exc).__name__}.")
        return super().handle_exception(exc)

    def unavailable(self, body: object, why: str) -> Response:
        response: Any = Response(body, 503)
        # Left to Django it would be logged as an error, and the site's admins would get a mail for every probe.
        log_response("Unhealthy: %s", why, response=response, request=self.request._request, level="warning")
        return response  # type: ignore[no-any-return]


class HealthView(_Polled):
    @Operation("check_health", needs=None, returns=_results.HealthSerializer)
    def get(self, request: Request, **route: Any) -> Response:
        """200 if scheduled work is getting done, otherwise 503. Only a user who may view jobs gets a body."""
        allowed = self.may("view_job")
        report = health.check(self.scope.tenant if allowed else None)
        body = report.as_dict() if allowed else None
        return Response(body) if report.ok else self.unavailable(body, " ".join(report.problems))

    def get_throttles(self) -> list[BaseThrottle]:
        return []  # a probe would take a 429 for a failure


class MetricsView(_Polled):
    @Operation("get_metrics", needs=["view_job"], returns="text/plain")
    def get(self, request: Request, **route: Any) -> HttpResponse:
        """The figures of the whole fleet, in the Prometheus text format."""
        return HttpResponse(*metrics.render(self.scope.tenant))
