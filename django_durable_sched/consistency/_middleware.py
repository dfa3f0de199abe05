"""Carrying receipts from one request to the next."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction, sync_to_async
from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

from ..exceptions import InvalidInput
from . import _writes
from ._receipt import WriteReceipt
from ._take import LIFETIME, renewed
from ._visit import Visit, visiting

HEADER = "X-Write-Receipt"
COOKIE = "write_receipt"


class ReadYourWritesMiddleware:
    """Sets `request.write_receipt`, and hands back a receipt if the request wrote.

    It goes above every middleware that uses the database, so that it sees their writes too, such as the session's.
    """

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self.get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)
        _writes.watch_every_thread()

    def __call__(self, request: HttpRequest) -> Any:
        if self._is_async:
            return self._acall(request)
        _writes.watch_this_thread()
        with visiting(visit := _arrive(request)):
            response = self.get_response(request)
        if visit.wrote or response.has_header(HEADER):
            _hand_back(visit, request, response)
        return response

    async def _acall(self, request: HttpRequest) -> Any:
        with visiting(visit := _arrive(request)):
            response = await self.get_response(request)
        if visit.wrote or response.has_header(HEADER):
            await sync_to_async(_hand_back)(visit, request, response)
        return response


def _arrive(request: HttpRequest) -> Visit:
    receipts = [_read(token) for token in (request.headers.get(HEADER), request.COOKIES.get(COOKIE)) if token]
    incoming = WriteReceipt.empty().merge(*filter(None, receipts))
    request.write_receipt = incoming  # type: ignore[attr-defined]
    # A token that cannot be read may be a real one, cut short or signed with a key that has since been replaced.
    return Visit(incoming, primary_only=None in receipts)


def _hand_back(visit: Visit, request: HttpRequest, response: HttpResponseBase) -> None:
    if from_view := _read(response.get(HEADER) or ""):
        visit.taken.append(from_view)
    receipt = renewed(visit) if visit.wrote else visit.incoming.merge(*visit.taken)
    response[HEADER] = token = receipt.token()
    response.set_cookie(
        COOKIE,
        token,
        max_age=LIFETIME,
        domain=settings.SESSION_COOKIE_DOMAIN,
        path=settings.SESSION_COOKIE_PATH,
        secure=settings.SESSION_COOKIE_SECURE or request.is_secure(),
        httponly=True,
        # It must travel wherever the session does.
        samesite=settings.SESSION_COOKIE_SAMESITE,
    )


def _read(token: str) -> WriteReceipt | None:
    try:
        return WriteReceipt.from_token(token)
    except InvalidInput:
        return None
