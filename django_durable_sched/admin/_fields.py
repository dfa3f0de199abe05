"""Form fields for times, durations and payloads, and the functions that format their initial values."""

import json
from datetime import datetime, timedelta
from datetime import timezone as fixed_zone
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.dateparse import parse_datetime
from django.utils.translation import gettext

from .. import conf, human_time, registry, validate
from ..exceptions import SchedError
from . import _display


class Form(forms.Form):
    def refuse(self, error: SchedError, field: str | None = None) -> None:
        """Show an error of the API at the field that it names."""
        field = field or getattr(error, "field", None)
        self.add_error(field if field in self.fields else None, _display.sentence(error))


class MomentField(forms.CharField):
    """A time on the reader's clock. Unlike Django's field, it is aware under any `USE_TZ` and takes a repeated hour."""

    widget = forms.DateTimeInput(attrs={"type": "datetime-local"})

    def clean(self, value: Any) -> datetime | None:
        if not (text := super().clean(value)):
            return None
        try:
            given = parse_datetime(text)
            zoned = given and (given if given.tzinfo else given.replace(tzinfo=timezone.get_current_timezone()))
            moment = zoned and zoned.astimezone(fixed_zone.utc)
        except (ValueError, OverflowError):
            zoned = moment = None
        if not (zoned and moment):
            problem = gettext("%(text)s is not a date and time. Write it like 2026-10-09 07:30.")
        elif moment.astimezone(zoned.tzinfo).replace(tzinfo=None) != zoned.replace(tzinfo=None):
            problem = gettext("The clocks skip %(text)s. Choose a time before or after the change.")
        else:
            return moment
        raise ValidationError(problem, params={"text": validate.show(text)})


def moment_text(moment: datetime | None) -> str:
    if moment is None:
        return ""
    shown = human_time.local(moment).replace(tzinfo=None)
    return shown.isoformat(timespec="seconds" if shown.second else "minutes")


class SpanField(forms.CharField):
    """A duration such as "90s" or "1h 30m". A bare number is seconds."""

    def clean(self, value: Any) -> timedelta | None:
        text = super().clean(value)
        try:
            return human_time.parse_duration(text, gettext("The value")) if text else None
        except SchedError as error:
            raise ValidationError(str(error)) from None


def span_text(span: timedelta | None) -> str:
    if span is None:
        return ""
    hours, rest = divmod(span.seconds, 3600)
    seconds = f"{rest % 60}.{span.microseconds:06}".rstrip("0").rstrip(".")
    parts = [f"{span.days}d", f"{hours}h", f"{rest // 60}m", f"{seconds}s"]
    return " ".join(part for part in parts if part[:-1] != "0") or "0s"


class JsonTextField(forms.CharField):
    widget = forms.Textarea(attrs={"rows": 5, "spellcheck": "false", "class": "ds-code"})

    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value).removeprefix("\ufeff")):
            return None
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            problem = gettext("This is not JSON. Line %(line)d, column %(column)d: %(error)s.")
            params = {"line": error.lineno, "column": error.colno, "error": error.msg}
            raise ValidationError(problem, params=params) from None
        except (ValueError, RecursionError):
            raise ValidationError(gettext("This is nested too deeply, or has too long a number.")) from None


def suggesting(list_id: str) -> forms.TextInput:
    """A text box that searches a `<datalist>` as you type."""
    return forms.TextInput(attrs={"list": list_id, "autocomplete": "off", "spellcheck": "false"})


def known_topics() -> list[str]:
    """The topics that this code knows. A pattern gives its prefix, for the user to complete."""
    return sorted({pattern.removesuffix("*") for pattern in (*registry.handlers, *conf.get().external_topics)} - {""})
