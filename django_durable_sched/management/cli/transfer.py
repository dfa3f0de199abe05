"""`sched export` and `apply`: jobs to a file, and back."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from django.core.management.base import CommandError
from django.db import transaction

from ... import db, jobs
from ..._core import validate
from ..._present import paging
from ..._present.lookups import batches
from ..._present.records import label
from ...exceptions import InvalidInput
from ...models import Job
from . import display, files, job_file
from .base import Subcommand
from .job_file import FileEntry
from .listing import add_job_filters, filtered_jobs
from .output import Output, counted

#: A job's tenant and name.
Key = tuple[str, str]


class Export(Subcommand):
    help = "Print jobs as the JSON that apply reads."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_job_filters(parser)

    def run(self, options: Namespace, out: Output) -> None:
        ids, left_out = filtered_jobs(options).values_list("id", flat=True), 0

        def entries() -> Iterator[object]:
            nonlocal left_out
            for job in paging.each(Job, out.progress(ids, "Exporting")):
                try:
                    yield job_file.to_json(job)
                except InvalidInput as error:
                    out.warn(f"Left out {label(job.tenant, job.name)}: {error}")
                    left_out += 1

        out.json_list(entries(), always=True)
        if left_out:
            raise CommandError(f"The export lacks {counted(left_out, 'job')}. The others are complete.")


class _Step(NamedTuple):
    tenant: str
    name: str
    #: `create`, `update` or `keep`.
    action: str
    fields: list[str]


class Apply(Subcommand):
    help = "Create or replace the jobs in a JSON file, all or none. Jobs that it does not name are left alone."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="As export writes it. - is standard input.")
        parser.add_argument("--tenant", help="The tenant of every job in the file.")
        parser.add_argument("--dry-run", action="store_true", help="Show what would change, and change nothing.")

    def run(self, options: Namespace, out: Output) -> None:
        source = files.source(options.file)
        entries = _read(options.file, options.tenant, out)
        steps = _plan(entries, source, out)
        if changes := [step for step in steps if step.action != "keep"]:
            _write(changes, entries, out, dry_run=options.dry_run)
        out.json({"dry_run": options.dry_run, "jobs": [step._asdict() for step in steps]})
        out.table(
            ["action", "name", "tenant", "fields"],
            ([step.action, step.name, step.tenant, ", ".join(step.fields)] for step in changes),
            optional=["tenant", "fields"],
        )
        for step in changes:
            if step.action == "create" or {"schedule", "starts_at"} & {*step.fields}:
                spec = entries[step.tenant, step.name].spec
                for warning in display.warnings(spec.schedule, spec.starts_at, anchor="the schedule's 'start'"):
                    out.caution(f"{label(step.tenant, step.name)}: {warning}")
        count = Counter(step.action for step in steps)
        summary = f"{count['create']:,} created, {count['update']:,} updated, {count['keep']:,} unchanged."
        out.line(f"Dry run, so nothing was written: {summary}" if options.dry_run else summary)


def _read(path: str, tenant: str | None, out: Output) -> dict[Key, FileEntry]:
    source, entries = files.source(path), dict[Key, FileEntry]()
    for number, data in enumerate(out.progress(job_file.listed(files.read_json(path), source), "Reading"), start=1):
        with _blaming(source, number, data.get("name") if isinstance(data, dict) else None):
            entry = job_file.from_json(data, tenant)
            entry.spec.check(routing=False)
            if (key := (str(entry.spec.tenant), entry.spec.name)) in entries:
                raise InvalidInput(f"job {list(entries).index(key) + 1} has the same name. Keep one of the two.")
            entries[key] = entry
    return entries


def _plan(entries: Mapping[Key, FileEntry], source: str, out: Output) -> list[_Step]:
    stored = {key: job for keys in batches(entries) for key, job in jobs.get_many(keys).items()}
    steps = []
    for number, (key, entry) in enumerate(out.progress(entries.items(), "Checking"), start=1):
        job = stored.get(key)
        with _blaming(source, number, key[1]):
            fields = jobs.differences(entry.spec, job) if job else []
            action = "create" if job is None else "update" if fields else "keep"
            # Only what is written needs its handler and queue. A job that has outlived them can still be kept.
            if action != "keep":
                entry.spec.check()
        if job and entry.names_pause and entry.spec.paused != job.paused:
            out.warn(f"{label(*key)} stays {job.status}. To change that, use: sched pause, or sched resume")
        steps.append(_Step(*key, action, fields))
    return steps


def _write(steps: list[_Step], entries: Mapping[Key, FileEntry], out: Output, *, dry_run: bool) -> None:
    with db.atomic():
        # Sorted across the batches as `jobs.apply` sorts within one, so that all writers lock in the same order.
        for batch in out.progress(list(batches(sorted(steps))), "Applying"):
            applied, now = jobs.apply(_to_apply(step, entries[step.tenant, step.name]) for step in batch), db.now()
            for step, job in zip(batch, applied, strict=True):
                if step.action == "create":
                    _carry_over(entries[step.tenant, step.name], job, now)
        # A dry run writes and then rolls back, so that it fails wherever the real run would.
        transaction.set_rollback(dry_run, using=db.alias())


def _to_apply(step: _Step, entry: FileEntry) -> jobs.Spec:
    return replace(entry.spec, max_runs=None) if step.action == "create" and entry.runs else entry.spec


def _carry_over(entry: FileEntry, job: Job, now: datetime) -> None:
    """Keep a job that was just created from repeating what it had run where it was exported."""
    if entry.completed and job.next_fire_at and job.next_fire_at <= now:
        jobs.update(job.name, tenant=job.tenant, cancel_pending=True)
    if entry.runs:
        # The limit is set after the count, since only a change of the limit completes a job that has reached it.
        db.objects(Job).filter(id=job.id).update(runs=entry.runs)
        jobs.update(job.name, tenant=job.tenant, max_runs=entry.spec.max_runs)


@contextmanager
def _blaming(source: str, number: int, name: object) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        named = f" ({validate.show(name)})" if isinstance(name, str) else ""
        raise InvalidInput(f"{source}, job {number}{named}: {error}", error.field) from error
