"""The template context of a job's page."""

from datetime import datetime
from typing import Any

from django.utils.translation import gettext

from .. import human_time, jobs, readings, registry
from ..models import Job
from ..records import readable_schedule
from . import _display, _fields
from ._preview import zone_of

_ENTRIES = 50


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
    zone, entries = zone_of(readable_schedule(job)), jobs.timeline(job, _ENTRIES)
    return {
        **timing(job, now),
        "source": jobs.declared_by(job),
        "paused": _display.when(job.paused_at, now, zone),
        "last": _display.when(job.last_fired_at, now, zone),
        "payload": _display.payload(job.payload),
        "facts": _facts(job, now),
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
        (gettext("If runs were missed"), job.get_missed_display()),
        (gettext("Catch up within"), _fields.span_text(job.catch_up)),
        (gettext("If a run is unfinished"), job.get_overlap_display()),
        (gettext("jitter"), _fields.span_text(job.jitter)),
        (gettext("Expires after"), _fields.span_text(job.expires)),
        (gettext("Not before"), job.starts_at and human_time.exact(job.starts_at)),
        (gettext("Not after"), job.ends_at and human_time.exact(job.ends_at)),
        (gettext("created"), _display.when(job.created_at, now)),
    ]
    return _display.facts(facts)
