"""System checks on a `ScheduleField`, so that no customer's save is the first to find a slip."""

from collections.abc import Iterator
from typing import Any

from django.core import checks
from django.db import models

from .._core import validate
from ..exceptions import InvalidInput
from ..schedules import Every
from . import _row_jobs, _value
from ._job_field import JobField
from ._signals import JobOfRow


def check(field: JobField) -> Iterator[checks.CheckMessage]:
    for rule in (_column, _job, _tenant):
        try:
            rule(field)
        except InvalidInput as error:
            yield checks.Error(str(error), obj=field, id="durable_sched.E005")
    if field.topic is not None:
        yield from _unseen_deletes(field)


def _column(field: JobField) -> None:
    if field.blank and not field.null:
        raise InvalidInput("blank=True needs null=True: an empty schedule is stored as NULL.")
    if field.choices is not None:
        raise InvalidInput("A ScheduleField takes no choices. Offer them in a form, and assign the chosen schedule.")
    if field.has_default() and not callable(field.default):
        _value.read(field.default)


def _job(field: JobField) -> None:
    if field.topic is None:
        if field.tenant is not None or field.job_options:
            raise InvalidInput("tenant and job_options describe a job, and without a topic there is none. Give one.")
        return
    _row_jobs.spec(field, "a row's job", 1, Every(days=1), "").check()
    if not isinstance(getattr(field.model, name := f"{field.name}_job"), JobOfRow):
        raise InvalidInput(f"{field.model.__name__}.{name} is needed for the row's job. Rename what has that name.")


def _tenant(field: JobField) -> None:
    if field.tenant is None:
        return
    model: Any = field.model
    path = validate.name(field.tenant, "tenant").split(".")
    for name in path:
        if not hasattr(model, name):
            hint = validate.suggestion(name, [each.name for each in model._meta.fields])
            raise InvalidInput(
                f"tenant {field.tenant!r} must name an attribute, and {model.__name__} has no {name!r}.{hint}"
            )
        step = _row_jobs.field_named(model, name)
        if (step and (step.many_to_many or step.one_to_many)) or (not step and callable(getattr(model, name))):
            raise InvalidInput(
                f"tenant {field.tenant!r} must name a field or a property with one value: {name!r} is not."
            )
        # What a property gives is known only when it runs, and Django reports a relation to a missing model.
        if not (step and step.name == name and isinstance(step.related_model, type)):
            return
        model = step.related_model


def _unseen_deletes(field: JobField) -> Iterator[checks.CheckMessage]:
    in_database = getattr(models, "DB_CASCADE", None)  # new in Django 6.1
    for other in field.model._meta.fields:
        if in_database and other.remote_field and other.remote_field.on_delete is in_database:
            yield checks.Warning(
                f"{other.name} has on_delete=DB_CASCADE, which sends no signal, so a deleted row's job would go on.",
                hint="Use CASCADE, or call fields.sync_jobs() on the whole table after such a delete.",
                obj=field,
                id="durable_sched.W004",
            )
