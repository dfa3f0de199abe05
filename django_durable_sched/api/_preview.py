"""The route `preview/`."""

from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from .. import db, jobs, schedules
from . import _bodies, _results
from ._endpoint import Endpoint, Operation


class PreviewView(Endpoint):
    @Operation(
        "preview_schedule",
        needs=["view_job", "add_job", "change_job"],
        body=_bodies.PreviewQuerySerializer,
        returns=_results.PreviewSerializer,
    )
    def post(self, request: Request, **route: Any) -> Response:
        """Describe a schedule and list its next fires. Nothing is stored."""
        query = self.body()
        schedule = query["schedule"]
        zone, after = schedules.read_zone(schedule.timezone), query.get("after") or db.now()
        fires = jobs.preview(schedule, query.get("count", 5), after=after, max_runs=query.get("max_runs"))
        upcoming = [
            {"at": fire.at, "local_time": fire.at.astimezone(zone).isoformat(), "period": fire.period} for fire in fires
        ]
        preview = {
            "schedule": schedule,
            "description": schedule.describe(),
            "upcoming": upcoming,
            "warnings": fires.warnings,
        }
        return Response(_results.PreviewSerializer(preview).data)
