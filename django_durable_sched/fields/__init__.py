"""Schedules that a site's customers set, on its own models and pages."""

from ._form import ScheduleFormField

__all__ = ["ScheduleFormField"]
