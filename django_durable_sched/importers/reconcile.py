"""Comparing translated entries with the jobs that exist, and writing what is new.

An import creates jobs and, unless told to replace them, never edits one. That is what makes a second run harmless:
by then the source's state has moved on (`last_run_at`, `enabled`), and an operator may have changed the job.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from .. import db, jobs
from .._core import conf, registry, validate
from .._present.lookups import batches
from .._present.records import readable_schedule
from ..exceptions import InvalidInput
from ..jobs import Spec, readings
from ..models import Job
from ..schedules import Every, Schedule, from_dict
from .entry import Entry, Verdict


def compare(entries: Sequence[Entry], *, replacing: bool) -> None:
    """Set the outcome of the entries that an earlier import has brought in, and of those whose name is taken."""
    known = _jobs_named([name for entry in entries for name in _names(entry)])
    for entry in entries:
        found = [known[name] for name in _names(entry) if name in known]
        live = [job for job in found if not job.deleted_at]
        entry.obsolete = [job.name for job in live if job.name in entry.obsolete]
        if stranger := next((job for job in live if job.topic != entry.topic or job.app not in conf.get().apps), None):
            if entry.specs:
                entry.leave_out(f"The name {stranger.name!r} is taken by another job. Import with --prefix.")
        elif live and replacing and _differences(entry, known):
            entry.note("It replaces the job of the same name, which stays paused or not as it is.")
        elif live:
            _note_present(entry, live, _differences(entry, known))
        elif entry.specs and not replacing and any(job.topic == entry.topic for job in found):
            entry.leave_out("It was imported, and its job has since been deleted. --replace brings it back.")


def schedules_by_name(prefix: str) -> dict[str, Schedule | None]:
    return {job.name: readable_schedule(job) for job in jobs.find(tenant="", prefix=prefix)}


def missing_registrations(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(entry.registration for entry in entries if entry.specs and not _is_served(entry.topic)))


def write(entries: Sequence[Entry]) -> None:
    """Call it in a transaction, after `compare`."""
    new = [entry for entry in entries if entry.outcome in (Verdict.IMPORTED, Verdict.PAUSED)]
    if missing := missing_registrations(new):
        topics = sorted({entry.topic for entry in new if entry.registration in missing})
        named = ", ".join(map(repr, topics[:5])) + (f" and {len(topics) - 5:,} more" if len(topics) > 5 else "")
        raise InvalidInput(
            f"Nothing was imported: no handler is registered for {named}. "
            f"Add {missing[0] if len(missing) == 1 else 'the registrations that it prints without --apply'} "
            "to an installed app's jobs.py, and run the command again.",
            field="topic",
        )
    jobs.apply([spec for entry in new for spec in entry.specs])
    for entry in new:
        for name in entry.obsolete:
            jobs.delete(name, tenant="")


def _is_served(topic: str) -> bool:
    # A catch-all handler would take the event and not run what the entry names.
    handler = registry.handler_for(topic)
    return bool((handler and handler.pattern != "*") or registry.best_pattern(conf.get().external_topics, topic))


def _names(entry: Entry) -> list[str]:
    """The names to look up. An entry that is left out today has one too, as it may have been imported before."""
    is_storable = entry.name and not validate.UNSTORABLE.search(entry.name)
    return [*(spec.name for spec in entry.specs), *entry.obsolete] or ([entry.name] if is_storable else [])


def _jobs_named(names: Sequence[str]) -> dict[str, Job]:
    """The live job of each name, or else the one that was deleted last."""
    ours = db.objects(Job).filter(tenant="").order_by("id")
    return {
        job.name: job
        for batch in batches(names, 500)
        for is_live in (False, True)
        for job in ours.filter(name__in=batch, deleted_at__isnull=is_live)
    }


def _note_present(entry: Entry, live: Sequence[Job], differences: list[str]) -> None:
    entry.outcome, entry.reasons = Verdict.PRESENT, []
    # Shown as the job is now, not as the source would have it.
    schedules = {job.name: reading.schedule for job in live if not (reading := readings.read(job)).problem}
    entry.specs = [
        replace(spec, schedule=schedule) for spec in entry.specs if (schedule := schedules.get(spec.name)) is not None
    ]
    for job in live:
        if job.status != Job.Status.ACTIVE:
            entry.note(f"Job {job.name!r} is {job.status}.")
    if differences:
        entry.note(
            f"The job differs in its {' and '.join(differences)}, and is left as it is. --replace overwrites it."
        )


def _differences(entry: Entry, known: dict[str, Job]) -> list[str]:
    found = ["schedule" for name in entry.obsolete]
    for spec in entry.specs:
        job = known.get(spec.name)
        found += ["schedule"] if job is None or job.deleted_at else _compare(job, spec)
    return list(dict.fromkeys(found))


def _compare(job: Job, spec: Spec) -> list[str]:
    changed = jobs.differences(spec, job)
    same = {
        "schedule": _rule(readable_schedule(job)) == _rule(spec.schedule),
        "payload": "payload" not in changed,
        "ends_at": _is_near(job.ends_at, spec.ends_at),
        **{name: name not in changed for name in ("starts_at", "catch_up", "overlap", "jitter", "expires")},
    }
    return [name for name, is_same in same.items() if not is_same]


def _rule(schedule: Schedule | None) -> Schedule | None:
    """What to compare. An interval's start is left out: it comes from the source's last run, which moves."""
    return from_dict(schedule.to_dict() | {"start": None}) if type(schedule) is Every else schedule


def _is_near(left: datetime | None, right: datetime | None) -> bool:
    return abs(left - right) < timedelta(seconds=1) if left and right else left == right
