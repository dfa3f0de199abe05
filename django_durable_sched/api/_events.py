"""The routes under `events/`."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response

from .. import db, outbox, records, validate
from ..exceptions import InvalidInput
from ..models import OutboxEvent
from . import _bodies, _fields, _lists, _results
from ._endpoint import Endpoint, Operation
from ._errors import Conflict

WRITTEN_EVENT = (_results.EventSerializer, _results.EventStateSerializer)
_KEY = OpenApiParameter(
    "Idempotency-Key",
    _fields.Name().schema,
    OpenApiParameter.HEADER,
    description="If the tenant and topic have seen this key, nothing is stored and the first event is returned.",
)


class _Events(Endpoint):
    def rows(self) -> QuerySet[OutboxEvent]:
        return self.scope.limit(db.objects(OutboxEvent).defer("context"))


class EventListView(_Events):
    queryset = OutboxEvent.objects.none()
    filterset_class = _lists.EventFilters
    pagination_class = _lists.NewestFirst

    @Operation("list_events", needs=["view_outboxevent"], returns=_results.EventSerializer(many=True))
    def get(self, request: Request, **route: Any) -> Response:
        """List events, newest first."""
        return self.page(self.rows(), _results.EventSerializer)

    @Operation(
        "publish_event",
        needs=["add_outboxevent"],
        body=_bodies.NewEventSerializer,
        parameters=[_KEY],
        returns=WRITTEN_EVENT,
        status=201,
        writes=True,
    )
    def post(self, request: Request, **route: Any) -> Response:
        """Publish an event."""
        values = self.scope.new_row(self.body())
        if _KEY.name in request.headers:
            if values.get("debounce"):
                raise InvalidInput(f"{_KEY.name} does not go with debounce, which has its own key.", _KEY.name)
            values["key"] = validate.name(request.headers[_KEY.name], _KEY.name)
        with self.writing():
            event = outbox.publish(**values)
        return self.written_row(event, event)


class EventDetailView(_Events):
    @Operation("get_event", needs=["view_outboxevent"], returns=_results.EventDetailSerializer)
    def get(self, request: Request, **route: Any) -> Response:
        """Read an event, and why it waits if it is pending."""
        return Response(_results.EventDetailSerializer(self.one(self.rows())).data)


class RetryView(_Events):
    @Operation("retry_event", needs=["change_outboxevent"], returns=WRITTEN_EVENT, writes=True, conflicts=True)
    def post(self, request: Request, **route: Any) -> Response:
        """Give a dead, cancelled, missed or skipped event a fresh set of attempts. Another state is a conflict."""
        event, _ = self.one(self.rows()), self.body()
        with self.writing():
            try:
                event = outbox.retry(event.pk)
            except InvalidInput as error:
                raise Conflict(str(error)) from None
        return self.written_row(event, event)


class CancelView(_Events):
    @Operation(
        "cancel_event",
        needs=["change_outboxevent"],
        body=_bodies.CancelSerializer,
        returns=WRITTEN_EVENT,
        writes=True,
        conflicts=True,
    )
    def post(self, request: Request, **route: Any) -> Response:
        """Cancel a pending event or, with `running`, ask a running one to stop. Another state is a conflict."""
        event, body = self.one(self.rows()), self.body()
        with self.writing():
            cancelled = outbox.cancel(event.pk, **body)
            event = self.one(self.rows())
        if not cancelled:
            raise Conflict(records.not_cancelled(event, '{"running": true}', given=body.get("running", False)))
        return self.written_row(event)
