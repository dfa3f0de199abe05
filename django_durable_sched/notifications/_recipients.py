"""A recipient's address, `kind:id`. For a model instance the kind is its model's label.

Under django-tenants, if each schema has its own table for the model, the address is `schema/kind:id`.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import models, router

from .._core import schemas, validate
from ..exceptions import InvalidInput

MAX_ADDRESS = 400


def address(recipient: object) -> str:
    """The address of a saved model instance, or a `"kind:id"` string in the form in which it is stored."""
    return address_in(recipient, "")


def address_in(recipient: object, tenant: str) -> str:
    """A recipient's address in the schema of `tenant` or, if that is empty, in the caller's."""
    schema = ""
    # isinstance() sees through the lazy `request.user`, as type() would not.
    if isinstance(recipient, models.Model):
        kind, id = kind_of(recipient.__class__), _id_of(recipient)
    elif isinstance(recipient, str):
        schema, (kind, id) = schema_of(recipient), _parse(recipient)
    elif getattr(recipient, "is_anonymous", False) is True:
        raise _invalid("is an anonymous user, who has no address. Check request.user.is_authenticated first.")
    else:
        raise _invalid(f"must be a saved model instance or a string 'kind:id', not {validate.show(recipient)}.")
    if not schema and _is_per_schema(kind):
        schema = schemas.unless_public(tenant) or ("" if tenant else schemas.current()) or ""
    found = f"{quote(schema, safe='')}/{kind}:{id}" if schema else f"{kind}:{id}"
    if len(found) > MAX_ADDRESS or len(kind) > validate.MAX_NAME:
        raise _invalid(
            f"{validate.show(found)} is too long. The limit is {MAX_ADDRESS} characters, "
            f"and {validate.MAX_NAME} for the kind."
        )
    return validate.storable(found, "recipient")


def split(address: str) -> tuple[str, str]:
    """An address's kind and id."""
    kind, _, id = address.partition(":")
    return kind.partition("/")[2] if schema_of(address) else kind, id


def schema_of(address: str) -> str:
    schema, slash, kind = address.partition(":")[0].partition("/")
    return unquote(schema) if slash and _is_per_schema(kind) else ""


def kind_of(name: str | type[models.Model]) -> str:
    """For a model, a proxy of it or its label in any case: the concrete model's label. Any other name is kept."""
    model = model_of(name) if isinstance(name, str) else name
    return str(name) if model is None else (model._meta.concrete_model or model)._meta.label_lower


def model_of(kind: str) -> type[models.Model] | None:
    if "." in kind:
        with suppress(LookupError, ValueError):
            return apps.get_model(kind, require_ready=False)
    return None


def instances(model: type[models.Model]) -> models.QuerySet[Any]:
    """Every row: a default manager may hide some, and a replica may not have the newest yet."""
    return model._base_manager.using(router.db_for_write(model))


def in_table(model: type[models.Model], ids: Sequence[str]) -> list[str]:
    """Those of the ids that a row of the model has."""
    keys = {id: key for id in ids if (key := primary_key(model, id)) is not None}
    found = set(instances(model).filter(pk__in=list(keys.values())).values_list("pk", flat=True))
    return [id for id, key in keys.items() if key in found]


def primary_key(model: type[models.Model], id: object) -> Any:
    """The id as the model's key, or None if it cannot be one."""
    field = model._meta.pk
    try:
        key = field.to_python(id)
        if isinstance(key, int):
            # A number beyond the column's range would fail the query for every other id too.
            return key if key.bit_length() < 64 else None
    except (ValidationError, ValueError, TypeError):
        return None
    return tuple(key) if isinstance(key, list) else key


def _is_per_schema(kind: str) -> bool:
    return schemas.in_use() and (model := model_of(kind)) is not None and schemas.has_own_rows(model)


def _id_of(instance: models.Model) -> str:
    if instance._state.adding or not instance._is_pk_set():
        raise _invalid(f"is a {instance._meta.label} that is not saved, or was deleted. Save it first.")
    if isinstance(instance.pk, tuple):
        return instance._meta.pk.value_to_string(instance)
    return _spelling(instance.__class__, instance.pk)


def _parse(text: str) -> tuple[str, str]:
    kind, id = split(text)
    if not kind.strip() or not id.strip():
        raise _invalid(f"{validate.show(text)} is no address. Write it as 'kind:id', such as 'auth.user:42'.")
    model = model_of(kind)
    return (kind, id) if model is None else (kind_of(model), _spelling(model, id))


def _spelling(model: type[models.Model], id: object) -> str:
    """The key's canonical text, so that a UUID gives the same address with or without its hyphens."""
    key = primary_key(model, id)
    return str(id if key is None or isinstance(key, tuple) else key)


def _invalid(fault: str) -> InvalidInput:
    return InvalidInput(f"recipient {fault}", field="recipient")
