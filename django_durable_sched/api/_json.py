"""JSON in and JSON out, whatever parsers and renderers the site has chosen for its own API."""

import json
from collections.abc import Mapping
from typing import IO, Any

from django.core.serializers.json import DjangoJSONEncoder
from django.http import HttpRequest
from rest_framework.exceptions import UnsupportedMediaType
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer

from ..exceptions import InvalidInput

MEDIA_TYPE = "application/json"
_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")

# ASCII only, so that a lone surrogate in a refused key can be echoed, and no text can break a line of the stream.
dumps = DjangoJSONEncoder(allow_nan=False, separators=(",", ":")).encode


def read(request: HttpRequest) -> Any:
    """The request's JSON. No body at all reads as an empty object."""
    if request.method == "POST" and request.content_type in _FORMS:
        if request.POST or request.FILES:
            raise _not_json(request)
        return {}
    if not request.body:
        if "Transfer-Encoding" in request.headers:
            # Django under WSGI cannot read it, and taking it for an empty change would report a false success.
            raise InvalidInput("A chunked body cannot be read here. Send it with a Content-Length header.")
        return {}
    if request.content_type != MEDIA_TYPE:
        raise _not_json(request)
    try:
        # Given bytes, it passes over a BOM. NaN gets through, to be refused under the name of its field.
        return json.loads(request.body)
    except ValueError as error:
        raise InvalidInput(f"The body is not JSON: {error}.") from None
    except RecursionError:
        raise InvalidInput("The body is nested too deeply. Flatten it.") from None


def _not_json(request: HttpRequest) -> UnsupportedMediaType:
    given = request.content_type or ""
    return UnsupportedMediaType(given, f"The body's type is {given!r}. Send JSON, with Content-Type: {MEDIA_TYPE}.")


class Parser(BaseParser):
    """For authentication that looks at the body, as the CSRF check does. It leaves the body readable."""

    media_type = MEDIA_TYPE

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        return read(parser_context["request"]._request)


class Renderer(BaseRenderer):
    media_type = MEDIA_TYPE
    format = "json"
    charset = None

    def render(
        self, data: Any, accepted_media_type: str | None = None, renderer_context: Mapping[str, Any] | None = None
    ) -> bytes:
        return b"" if data is None else dumps(data).encode()
