"""The REST API, for `include("django_durable_sched.api.urls")`, and a field for a site's own serializers."""

from typing import TYPE_CHECKING

from .._core import lazy

if TYPE_CHECKING:
    from ._schedule_field import ScheduleSerializerField
else:
    __getattr__ = lazy.exports(__name__, "._schedule_field")

__all__ = ["ScheduleSerializerField"]
