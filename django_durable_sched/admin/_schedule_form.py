"""The fields that say when a job fires, and their conversion to and from a `Schedule`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.dates import WEEKDAYS
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import schedules, validate
from ..exceptions import InvalidInput, InvalidSchedule
from ..models import Job
from ..schedules.kinds import KINDS
from . import _display
from ._fields import Form, JsonTextField, MomentField, moment_text, suggesting

_AMOUNTS = ("days", "hours", "minutes", "seconds")
#: For each kind that has fields of its own, the field that holds each of its arguments.
FIELDS: Mapping[str, Mapping[str, str]] = {
    "cron": {"expression": "expression", "timezone": "timezone"},
    "every": {**{unit: unit for unit in _AMOUNTS}, "start": "start"},
    "daily": {"at": "time", "timezone": "timezone"},
    "weekly": {"day": "weekday", "at": "time", "timezone": "timezone", "next_week": "next_week"},
    "monthly": {"day": "day", "at": "time", "timezone": "timezone"},
    "once": {"at": "at"},
}
#: The choice for any kind at all, whose one field holds the schedule's whole dict.
_OTHER = "other"
_CHOSEN = {kind: set(fields.values()) for kind, fields in FIELDS.items()} | {_OTHER: {"schedule_json"}}
_ALL_FIELDS = {name for names in _CHOSEN.values() for name in names}
_REQUIRED = {"schedule_json", "expression", "timezone", "time", "weekday", "day", "at"}
_EXAMPLE = '{"kind": "workdays", "schedule": {"kind": "daily", "at": "09:00"}}'
_DAY_NAMES = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def _amount(label: Any) -> forms.FloatField:
    return forms.FloatField(label=label, required=False, widget=forms.NumberInput({"min": 0, "placeholder": "0"}))


class ScheduleForm(Form):
    """Cleans to `schedule`, `starts_at`, `ends_at` and `max_runs`. The fields of the other kinds are ignored.

    `schedule` is None if the job's own cannot be read and was left as it is.
    """

    kind = forms.ChoiceField(
        label=_("Kind"),
        widget=forms.RadioSelect,
        choices=[
            ("cron", _("Cron")),
            ("every", _("Interval")),
            ("daily", _("Daily")),
            ("weekly", _("Weekly")),
            ("monthly", _("Monthly")),
            ("once", _("Once")),
            (_OTHER, _("Other")),
        ],
    )
    expression = forms.CharField(
        label=_("Cron expression"),
        help_text=_("Minute, hour, day of month, month, day of week. Put seconds first for a sixth field."),
        widget=forms.TextInput({"class": "ds-code", "placeholder": "30 7 * * mon-fri", "spellcheck": "false"}),
    )
    days = _amount(_("Days"))
    hours = _amount(_("Hours"))
    minutes = _amount(_("Minutes"))
    seconds = _amount(_("Seconds"))
    start = MomentField(label=_("Counting from"), help_text=_("Leave it empty to count from midnight UTC, 1970."))
    weekday = forms.ChoiceField(label=_("Day"), choices=list(zip(_DAY_NAMES, WEEKDAYS.values(), strict=True)))
    day = forms.IntegerField(label=_("Day of the month"), widget=forms.NumberInput({"min": 1, "max": 31}))
    time = forms.CharField(label=_("Time"), widget=forms.TimeInput({"type": "time"}))
    timezone = forms.CharField(label=_("Time zone"), widget=suggesting("ds-zones"))
    next_week = forms.BooleanField(label=_("Each run is for the following week"))
    at = MomentField(label=_("At"))
    schedule_json = JsonTextField(label=_("Schedule"))
    starts_at = MomentField(label=_("Not before"), required=False)
    ends_at = MomentField(label=_("Not after"), required=False)
    max_runs = forms.IntegerField(
        label=_("Most runs"),
        required=False,
        min_value=1,
        max_value=validate.MAX_INTEGER,
        help_text=_("It is completed after this many fires in all."),
    )

    def __init__(self, data: Any, job: Job | None, **options: Any) -> None:
        super().__init__(data, **options)
        self.job = job
        chosen = _CHOSEN.get(data.get("kind", "") if data else "", set())
        words = gettext("JSON with a “kind” and its arguments. The kinds are %(kinds)s.")
        self.fields["schedule_json"].help_text = words % {"kinds": ", ".join(KINDS)}
        self.fields["schedule_json"].widget.attrs["placeholder"] = _EXAMPLE
        for name in _ALL_FIELDS:
            self.fields[name].required = name in _REQUIRED and name in chosen

    def clean(self) -> dict[str, Any]:
        cleaned = self.cleaned_data
        kind = cleaned.get("kind", "")
        for name in _ALL_FIELDS.difference(_CHOSEN.get(kind, ())):
            self.errors.pop(name, None)
        if kind and not self.errors.keys() & _CHOSEN[kind]:
            if kind == _OTHER:
                self._clean_json()
            else:
                self._clean_fields_of(kind)
        for name in ("starts_at", "ends_at"):
            try:
                if cleaned.get(name):
                    validate.moment(cleaned[name], name)
            except InvalidInput as error:
                self.refuse(error)
        return cleaned

    def _clean_fields_of(self, kind: str) -> None:
        arguments = {argument: self._argument(name) for argument, name in FIELDS[kind].items()}
        try:
            self.cleaned_data["schedule"] = schedules.from_dict({"kind": kind, **arguments})
        except InvalidSchedule as error:
            self.refuse(error, FIELDS[kind].get(error.field or "", "kind"))

    def _clean_json(self) -> None:
        data = self.cleaned_data["schedule_json"]
        try:
            self.cleaned_data["schedule"] = schedules.from_dict(data)
        except InvalidSchedule as error:
            if self.job and data == self.job.schedule_data:
                self.cleaned_data["schedule"] = None  # its other options can still be edited
            else:
                self.refuse(error, "schedule_json")

    def _argument(self, name: str) -> object:
        value = self.cleaned_data[name]
        if name in _AMOUNTS:
            return int(value or 0) if not value or value.is_integer() else value
        if name in ("start", "at") and self.job and moment_text(value) == texts(self.job.schedule_data).get(name):
            # The browser's field holds neither microseconds nor which pass of a repeated hour is meant.
            return self.job.schedule_data.get(name)
        return value


def blank_texts() -> dict[str, Any]:
    zone = timezone.get_current_timezone_name()
    return {"kind": "cron", "timezone": zone, "time": "09:00", "weekday": "mon", "day": "1"}


def texts(data: object) -> dict[str, Any]:
    """The fields' initial values for a schedule's dict. An invalid dict gives those that can be read."""
    with suppress(InvalidSchedule):
        data = schedules.from_dict(data).to_dict()
    if not isinstance(data, dict) or (kind := str(data.get("kind")).strip().lower()) not in FIELDS:
        return {"kind": _OTHER, "schedule_json": _display.pretty(data)}
    return {"kind": kind} | {name: _text(name, data.get(argument)) for argument, name in FIELDS[kind].items()}


def _text(name: str, value: Any) -> object:
    if name == "next_week":
        return value is True
    if name in ("start", "at"):
        try:
            return moment_text(schedules.Once(value).at)
        except InvalidSchedule:
            return ""
    if name in _AMOUNTS:
        return str(value or "").removesuffix(".0")
    return "" if value is None else str(value)
