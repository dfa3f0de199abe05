"""The route `schema/`: an OpenAPI document, drawn from each handler's `Operation`.

drf-spectacular describes each operation, but its generator is not used: that would apply the hooks, path rewriting and
title that the site has set for its own API.
"""

from copy import deepcopy
from importlib.metadata import version
from typing import Any

from django.urls import URLPattern
from drf_spectacular.extensions import OpenApiSerializerFieldExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ComponentRegistry, append_meta, force_instance
from drf_spectacular.settings import spectacular_settings
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import Direction, OpenApiParameter, OpenApiResponse, PolymorphicProxySerializer
from rest_framework.request import Request
from rest_framework.response import Response

from . import _fields, _json, _results, _schedule_schema, _stream
from ._bodies import Body
from ._endpoint import RECEIPT_HEADER, Endpoint, Operation

_ID = OpenApiParameter("id", _fields.Ids.schema["items"], OpenApiParameter.PATH)
_FIELD_ERRORS = {"type": "object", "additionalProperties": {"type": "array", "items": {"type": "string"}}}
_DETAIL = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
_BY_MEDIA_TYPE = {
    _json.MEDIA_TYPE: OpenApiTypes.OBJECT,
    "text/plain": OpenApiTypes.STR,
    # One event of the stream.
    _stream.MEDIA_TYPE: {"type": "object", "properties": dict.fromkeys(("id", "data"), _fields.Text.schema)},
}
#: The short answers that stand in for a row. Like a body, each holds no other fields.
_BRIEF = (_results.JobStatusSerializer, _results.EventStateSerializer, _results.HeldSerializer)
_ERRORS = {
    401: "Not signed in.",
    403: "Not signed in, or not permitted.",
    404: "There is no such row, or it is another tenant's.",
    409: "The name is taken, the row's state does not allow it, or there is no such pause.",
    413: "The body is too large.",
    415: "The body is not JSON.",
    429: "Throttled.",
}


class SchemaView(Endpoint):
    @Operation("get_schema", needs=[], returns=_json.MEDIA_TYPE)
    def get(self, request: Request, **route: Any) -> Response:
        """This document."""
        prefix, registry = request.path.removesuffix("schema/"), ComponentRegistry()
        paths = {}
        for pattern in self.routes:
            path = str(pattern.pattern).replace("<id>", "{id}")
            paths[prefix + path] = _describe(pattern, path, request, registry)
        return Response(
            {
                "openapi": spectacular_settings.OAS_VERSION,
                "info": {"title": "django-durable-sched", "version": version("django-durable-sched")},
                "paths": paths,
                "components": registry.build({}),
            }
        )


def _describe(pattern: URLPattern, path: str, request: Request, registry: ComponentRegistry) -> dict[str, Any]:
    view = vars(pattern.callback)["cls"]()
    view.request, view.kwargs, view.format_kwarg = request, {}, None
    described = {}
    for method in view.allowed_methods:
        inspector = _Inspector(view, getattr(view, method.lower()).operation)
        described[method.lower()] = inspector.get_operation(f"/{path}", path, "^/", method, registry)
    return described


class _Inspector(AutoSchema):
    def __init__(self, view: Endpoint, operation: Operation) -> None:
        super().__init__()
        self.view, self.operation = view, operation

    def get_operation_id(self) -> str:
        return self.operation.name

    def get_description(self) -> str:  # type: ignore[override]
        needs = " or ".join(f"`durable_sched.{codename}`" for codename in self.operation.needs or ())
        return super().get_description() + (f"\n\nNeeds {needs}." if needs else "")

    def get_auth(self) -> list[dict[str, Any]]:
        return [*super().get_auth(), *([{}] if self.operation.needs is None else [])]

    def get_override_parameters(self) -> list[Any]:
        parameters = [*self.operation.parameters, *([_ID] if "{id}" in self.path else [])]
        if self.operation.writes:
            status = self.operation.status
            parameters.append(OpenApiParameter(RECEIPT_HEADER, str, "header", required=True, response=[status]))
        return parameters

    def get_request_serializer(self) -> Any:
        return None if self.operation.body is Body else self.operation.body

    def get_response_serializers(self) -> Any:
        operation = self.operation
        applies = {
            404: "{id}" in self.path,
            409: operation.conflicts,
            413: self.method != "GET",
            415: self.method != "GET",
        }
        responses: dict[Any, Any] = {
            400: OpenApiResponse(_FIELD_ERRORS, "Bad input: the messages for each field."),
            **{code: OpenApiResponse(_DETAIL, why) for code, why in _ERRORS.items() if applies.get(code, True)},
        }
        if isinstance(operation.returns, str):
            return {(operation.status, operation.returns): _BY_MEDIA_TYPE[operation.returns], **responses}
        if isinstance(operation.returns, tuple):
            name = f"Written{operation.returns[0].__name__.removesuffix('Serializer')}"
            return {operation.status: PolymorphicProxySerializer(name, list(operation.returns), None), **responses}
        if operation.returns is _results.HealthSerializer:
            responses[503] = operation.returns
        return {operation.status: operation.returns, **responses}

    def _map_serializer(self, serializer: Any, direction: Direction, bypass_extensions: bool = False) -> Any:
        schema = super()._map_serializer(serializer, direction, bypass_extensions)  # type: ignore[no-untyped-call]
        kind = type(force_instance(serializer))  # type: ignore[no-untyped-call]
        return {**schema, "additionalProperties": False} if issubclass(kind, Body) or kind in _BRIEF else schema

    def _is_list_view(self, serializer: Any = None) -> bool:
        if serializer is None:
            return self.method == "GET" and bool(getattr(self.operation.returns, "many", False))
        return bool(super()._is_list_view(serializer))

    def _get_paginator(self) -> Any:
        return super()._get_paginator() if self.method == "GET" else None  # type: ignore[no-untyped-call]


class _FieldSchema(OpenApiSerializerFieldExtension):  # type: ignore[no-untyped-call]
    target_class = _fields.Value
    match_subclasses = True

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Direction) -> dict[str, Any]:
        is_schedule = isinstance(self.target, _fields.ScheduleValue)
        return _in_the_sites_version(deepcopy(_schedule_schema.of_any_kind() if is_schedule else self.target.schema))


def _in_the_sites_version(schema: dict[str, Any]) -> dict[str, Any]:
    """The site chooses between OpenAPI 3.0 and 3.1, which spell `nullable` differently."""
    for choice in schema.get("oneOf", [schema]):
        for name, value in choice.get("properties", {}).items():
            choice["properties"][name] = append_meta(_in_the_sites_version(value), {})
    return schema
