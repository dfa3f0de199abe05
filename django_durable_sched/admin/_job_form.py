"""The form that creates or edits a job.

An edit saves only the options that its user changed. A hidden field holds a digest of each option as it was shown.
So a form that was left open does not undo someone else's edit, and warns if both changed the same option.
"""

import json
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import codec, conf, db, jobs, readings, tenant_names
from ..exceptions import InvalidSchedule, JobExists, SchedError
from ..models import Job
from ..records import readable_schedule
from ..tenancy import Scope
from . import _display, _fields, _schedule_form
from ._schedule_form import ScheduleForm

#: The options that the form edits, and the text that shows each.
_TEXTS: Mapping[str, Callable[[Any], Any]] = {
    "schedule": lambda schedule: schedule and _schedule_form.texts(schedule.to_dict()),
    "payload": lambda payload: _display.payload(payload)["text"],
    **dict.fromkeys(("starts_at", "ends_at"), _fields.moment_text),
    **dict.fromkeys(("catch_up", "jitter", "expires"), _fields.span_text),
    "max_runs": lambda count: str(count or ""),
    **dict.fromkeys(("topic", "queue", "project", "priority", "missed", "overlap"), lambda value: str(value).strip()),
}
_ADVANCED = _TEXTS.keys() - {"schedule", "topic", "payload"}
_DEFAULTS = {"priority": 0, "missed": "latest", "overlap": "allow"}


class JobForm(ScheduleForm):
    name = forms.CharField(label=_("Name"), widget=forms.TextInput({"autofocus": True, "autocomplete": "off"}))
    tenant = forms.CharField(label=_("Tenant"), required=False)
    topic = forms.CharField(
        label=_("Topic"),
        help_text=_("Its handler runs each time the job fires."),
        widget=_fields.suggesting("ds-topics"),
    )
    payload = _fields.JsonTextField(label=_("Payload"), required=False, help_text=_("JSON that the handler is given."))
    queue = forms.CharField(label=_("Queue"), required=False)
    priority = forms.IntegerField(label=_("Priority"), required=False, help_text=_("Higher runs first."))
    project = forms.CharField(label=_("Project"), required=False)
    missed = forms.ChoiceField(label=_("If runs were missed"), required=False, choices=Job.Missed.choices)
    overlap = forms.ChoiceField(label=_("If a run is unfinished"), required=False, choices=Job.Overlap.choices)
    catch_up = _fields.SpanField(
        label=_("Catch up within"), required=False, help_text=_("Such as 2h. A fire found later than this is missed.")
    )
    jitter = _fields.SpanField(
        label=_("Jitter"), required=False, help_text=_("Such as 90s. Runs start a fixed share of it late.")
    )
    expires = _fields.SpanField(
        label=_("Expires after"), required=False, help_text=_("Such as 10m. A run that waits this long is missed.")
    )
    paused = forms.BooleanField(label=_("Create it paused"), required=False)
    cancel_pending = forms.BooleanField(label=_("Cancel the runs that are owed or pending"), required=False)
    shown = forms.JSONField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, job: Job | None, scope: Scope) -> None:
        super().__init__(data, job, initial=_initial(job))
        self._scope = scope
        for name in ("name", "tenant", "paused") if job else ("cancel_pending", "shown"):
            del self.fields[name]
        if scope.tenant is not None:
            self.fields.pop("tenant", None)
        elif job is None:
            self.initial["tenant"] = tenant_names.current()
        queues = dict.fromkeys([*conf.get().queues, self.initial["queue"]])
        self.fields["queue"].widget = forms.Select(choices=[(queue, queue) for queue in queues])

    @property
    def has_advanced(self) -> bool:
        """Whether the folded fields hold an error or anything but their defaults, and so should be open."""
        usual = _initial(None)
        return any(
            name in self.errors or str(self[name].value() or usual.get(name, "")) != str(usual.get(name, ""))
            for name in _ADVANCED
        )

    def save(self) -> Job | None:
        """Create or update the job. None: it was refused, and the form says why."""
        if not self.is_valid():
            return None
        options = {name: self.cleaned_data[name] for name in _TEXTS}
        for name, default in (_DEFAULTS | {"queue": conf.default_queue()}).items():
            options[name] = options[name] or default
        try:
            with self._scope.discreet_errors():
                return self._update(self.job, options) if self.job else self._create(options)
        except JobExists:
            self.add_error("name", gettext("A job with this name exists. Choose another name, or edit that job."))
        except SchedError as error:
            self.refuse(error, "kind" if isinstance(error, InvalidSchedule) else None)
        return None

    def _create(self, options: dict[str, Any]) -> Job:
        given = {name: self.cleaned_data[name] for name in ("name", "tenant", "paused") if name in self.fields}
        return jobs.create(**self._scope.new_row(given | options))

    def _update(self, job: Job, options: dict[str, Any]) -> Job | None:
        sent = self.cleaned_data["shown"]
        shown, wanted = self.initial["shown"] | (sent if isinstance(sent, dict) else {}), _digests(options)
        # A page from before an upgrade, or a site's own template, lacks the newer fields. That does not clear them.
        offered = [name for name in options if name == "schedule" or name in self.data]
        changes = {name: options[name] for name in offered if wanted[name] != shown[name]}
        if options["schedule"] is None:
            changes.pop("schedule", None)
        with db.atomic():
            latest = jobs.lock(job.name, tenant=job.tenant)
            self._scope.check_changes(latest, changes)
            stored = _options(latest)
            current = _digests(stored)
            if clashes := [name for name in changes if current[name] not in (shown[name], wanted[name])]:
                self._report_clashes(latest, clashes)
                seen = json.dumps(shown | {name: current[name] for name in clashes})
                self.data = dict(self.data.items(), shown=seen)
                return None
            return jobs.update(
                job.name, tenant=job.tenant, cancel_pending=self.cleaned_data["cancel_pending"], **changes
            )

    def _report_clashes(self, theirs: Job, names: list[str]) -> None:
        text = gettext("Someone changed this to “%(value)s” while the form was open. Save again to replace it.")
        for name in names:
            if name == "schedule":
                field, words = "kind", readings.read(theirs).words or _display.pretty(theirs.schedule_data)
            else:
                field, words = name, _TEXTS[name](getattr(theirs, name))
            self.add_error(field, text % {"value": words[:200]})


def _initial(job: Job | None) -> dict[str, Any]:
    blank = _schedule_form.blank_texts() | _DEFAULTS | {"queue": conf.default_queue()}
    if job is None:
        return blank
    options = _options(job)
    plain = {name: _TEXTS[name](value) for name, value in options.items() if name != "schedule"}
    return blank | plain | _schedule_form.texts(job.schedule_data) | {"shown": _digests(options)}


def _options(job: Job) -> dict[str, Any]:
    return {name: readable_schedule(job) if name == "schedule" else getattr(job, name) for name in _TEXTS}


def _digests(options: Mapping[str, Any]) -> dict[str, str]:
    # Nothing that can be typed equals an unreadable payload, so saving the form always repairs one.
    texts = {name: None if isinstance(v, codec.Unreadable) else _TEXTS[name](v) for name, v in options.items()}
    return {name: sha256(ascii(text).encode()).hexdigest()[:16] for name, text in texts.items()}
