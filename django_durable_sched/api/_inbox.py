"""The routes under `inbox/`: a user's own parked notifications, for which they need no permission."""

from contextlib import nullcontext
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponseBase
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from .. import notifications
from ..exceptions import InvalidInput
from . import _bodies, _lists, _results, _stream
from ._endpoint import Endpoint, Operation


class _Own(Endpoint):
    def recipient(self) -> str:
        try:
            return notifications.address(self.request.user)
        except InvalidInput:
            raise PermissionDenied("Only a user who is a row in the database has an inbox.") from None


class InboxView(_Own):
    filter_backends = []
    pagination_class = _lists.OldestFirst

    @Operation("list_inbox", needs=[], returns=_results.NotificationSerializer(many=True))
    def get(self, request: Request, **route: Any) -> Response:
        """List the user's parked notifications, oldest first. Listing clears none."""
        return self.page(notifications.pending(self.recipient()), _results.NotificationSerializer)


class AckView(_Own):
    @Operation("ack_inbox", needs=[], body=_bodies.AckSerializer, returns=_results.AckedSerializer, writes=True)
    def post(self, request: Request, **route: Any) -> Response:
        """Mark notifications as delivered. An id that is not parked for this user is passed over."""
        ids = self.body()["ids"]
        with self.writing():
            acked = notifications.ack(self.recipient(), ids)
        return self.written({"acked": acked})


class StreamView(_Own):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        # Around authentication too, which reads the session and the user.
        with _stream.slot_to_open() if isinstance(request, ASGIRequest) else nullcontext():
            return super().dispatch(request, *args, **kwargs)

    @Operation("stream_inbox", needs=[], returns=_stream.MEDIA_TYPE)
    def get(self, request: Request, **route: Any) -> HttpResponseBase:
        """Server-sent events, each with one notification as JSON. A new connection resends the unacknowledged."""
        stay_open = isinstance(request._request, ASGIRequest) and request.method == "GET"
        return _stream.respond(self.recipient(), stay_open=stay_open)
