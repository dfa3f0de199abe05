"""Turning a `tenant` argument into the string that is stored. If it is left out, `CURRENT_TENANT` gives it."""

from uuid import UUID

from django.utils.module_loading import import_string

from ..exceptions import InvalidInput
from . import conf, validate

Tenant = str | int | UUID


class _LeftOut(str):
    __slots__ = ()

    def __reduce__(self) -> str:
        return "CURRENT"  # so that a copy is this very object


#: The default of a `tenant` argument. It equals "", but a caller who writes "" means no tenant.
CURRENT: Tenant = _LeftOut()


def checked(tenant: object) -> str:
    if tenant is CURRENT:
        return current()
    if isinstance(tenant, UUID) or (
        isinstance(tenant, int) and not isinstance(tenant, bool) and tenant.bit_length() < 600
    ):
        return str(tenant if isinstance(tenant, UUID) else int(tenant))
    try:
        return validate.name(tenant, "tenant", blank=True)
    except InvalidInput:
        if isinstance(tenant, str):
            raise
        raise InvalidInput(
            f"tenant must be a string, an integer or a UUID, not {validate.show(tenant)}.", "tenant"
        ) from None


def optional(tenant: object) -> str | None:
    """For a filter, where None matches every tenant."""
    return None if tenant is None else checked(tenant)


def current() -> str:
    if (path := conf.get().current_tenant) is None or (found := import_string(path)()) is None:
        return ""
    try:
        return checked(found)
    except InvalidInput as error:
        raise InvalidInput(f"CURRENT_TENANT {path!r} gave no tenant: {error}", "tenant") from None
