"""The template context of a job's page."""

from datetime import datetime, tzinfo
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext

from .. import jobs
from .._core import registry
from .._present import human_time
from .._present.records import readable_schedule
from ..jobs import readings
from ..models import Job
from . import _display, _fields
from ._job_form import label
from ._preview import zone_of

_ENTRIES = 50
_LOGGED = 10
_NOT_RUN = ("missed", "skipped")


def timing(job: Job, now: datetime) -> dict[str, Any]:
    """Its schedule in words, or why that cannot be read, and its next fire on the schedule's own clock."""
    schedule, words, problem = readings.read(job)
    next_fire_at = job.next_fire_at if job.status == Job.Status.ACTIVE else None
    return {
        "words": words or "",
        "unreadable": _display.sentence(problem),
        "can_fire": schedule is not None,
        "next": _display.when(next_fire_at, now, zone_of(schedule)),
    }


def context(job: Job, now: datetime) -> dict[str, Any]:
    zone = zone_of(readable_schedule(job))
    with timezone.override(zone):
        entries, facts = jobs.timeline(job, _ENTRIES), _facts(job, now)
    # `last_fired_at` knows only the fires on schedule, and not a backfill or "Run now".
    fired = [job.last_fired_at, *(entry.at for entry in entries if entry.is_run and entry.kind not in _NOT_RUN)]
    return {
        **timing(job, now),
        "source": jobs.declared_by(job),
        "paused": _display.when(job.paused_at, now, zone),
        "last": _display.when(max(filter(None, fired), default=None), now, zone),
        "payload": _display.payload(job.payload),
        "facts": facts,
        "log": _log(job, now, zone),
        "timeline": [
            {
                "entry": entry,
                "when": _display.when(entry.at, now, zone),
                "took": _display.took(entry.event.started_at, entry.event.finished_at) if entry.is_run else "",
                # A period with a "T" is an instant, which `when` shows already.
                "period": "" if "T" in entry.event.period else entry.event.period,
            }
            for entry in entries
        ],
        "cut_short": sum(entry.is_run for entry in entries) >= _ENTRIES,
    }


def _log(job: Job, now: datetime, zone: tzinfo) -> list[dict[str, str]]:
    """What staff last did to it here. A run that they asked for soon leaves the timeline of a frequent job."""
    from django.contrib.admin.models import LogEntry  # only where the admin is installed
    from django.contrib.admin.options import get_content_type_for_model

    own = LogEntry.objects.filter(content_type=get_content_type_for_model(job), object_id=str(job.pk))
    return [
        {
            "what": entry.get_change_message().rstrip("."),
            "who": entry.user.get_username(),
            "when": _display.when(entry.action_time.astimezone(zone), now, zone),
        }
        for entry in own.select_related("user").order_by("-id")[:_LOGGED]
    ]


def _facts(job: Job, now: datetime) -> list[tuple[str, object]]:
    handler = registry.handler_for(job.topic)
    facts = [
        (gettext("topic"), job.topic),
        (gettext("handler"), registry.dotted_path(handler.function) if handler else gettext("none in this code")),
        (gettext("queue"), job.queue),
        (gettext("priority"), job.priority),
        (gettext("tenant"), job.tenant),
        (gettext("project"), job.project),
        (gettext("application"), job.app),
        (label("missed"), job.get_missed_display()),
        (label("overlap"), job.get_overlap_display()),
        *(
            (label(name), _fields.span_text(getattr(job, name)))
            for name in ("catch_up", "jitter", "expires", "expect_within")
        ),
        (label("starts_at"), job.starts_at and human_time.exact(job.starts_at)),
        (label("ends_at"), job.ends_at and human_time.exact(job.ends_at)),
        (gettext("created"), _display.when(job.created_at, now)),
    ]
    return _display.facts(facts)
