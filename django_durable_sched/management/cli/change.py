"""`sched add` and `delete`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from ... import db, jobs, validate
from ...exceptions import JobExists
from ...human_time import parse_duration
from ...models import Job
from ...records import label
from . import display, files, values
from .base import Subcommand, add_job_tenant, existing_job
from .output import Output

_Result = TypeVar("_Result")


class Add(Subcommand):
    help = "Create a job."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("name")
        add("topic", help="What it publishes: a topic that has a handler.")
        values.add_schedule_arguments(parser)
        add("--payload", metavar="JSON", help="JSON, or @FILE to read it from a file.")
        add_job_tenant(parser)
        add("--project")
        add("--queue", help="Default: default.")
        add(
            "--priority", type=values.whole_number(-validate.MAX_INTEGER, validate.MAX_INTEGER), help="Higher is first."
        )
        add("--missed", type=str.lower, choices=Job.Missed.values, help="Which late runs to run. Default: latest.")
        add("--catch-up", metavar="DURATION", help="A run that is found later than this is missed.")
        add("--overlap", type=str.lower, choices=Job.Overlap.values, help="If a run is unfinished. Default: allow.")
        add("--jitter", metavar="DURATION")
        add("--expires", metavar="DURATION", help="A run that has waited this long to start is missed.")
        add("--starts-at", metavar="TIME")
        add("--ends-at", metavar="TIME")
        add("--paused", action="store_true")
        add("--app", help="The application that owns it. Default: this one.")

    def run(self, options: Namespace, out: Output) -> None:
        try:
            job = jobs.create(options.name, values.schedule(options), options.topic, **_job_options(options))
        except JobExists:
            taken = label(options.tenant, options.name)
            raise JobExists(f"{taken} exists. Choose another name, or replace it with: sched apply") from None
        out.json(display.job_json(job))
        out.line(f"Created {label(job.tenant, job.name)}: {display.in_words(job)}. {display.standing(job)}")
        for warning in display.warnings(job.schedule, job.starts_at):
            out.caution(warning)


class OnJobs(Subcommand):
    """A subcommand that acts on the jobs that it is given by name, all or none."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("names", nargs="+", metavar="NAME")
        add_job_tenant(parser)

    def each(self, options: Namespace, out: Output, act: Callable[..., _Result]) -> list[tuple[Job, _Result]]:
        """Call `act(name, tenant=...)`, and return each job as it was before, with the result."""
        # Sorted, so that every writer takes its locks in the same order.
        found = [existing_job(name, options.tenant) for name in sorted(set(options.names))]
        with db.atomic():
            return [(job, act(job.name, tenant=job.tenant)) for job in out.progress(found, "Jobs")]


class Delete(OnJobs):
    help = "Delete jobs. Their events stay."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--cancel-pending", action="store_true", help="Also cancel what they owe or have pending.")

    def run(self, options: Namespace, out: Output) -> None:
        delete = partial(jobs.delete, cancel_pending=options.cancel_pending)
        deleted = [job for job, _ in self.each(options, out, delete)]
        out.json([{"id": job.id, "name": job.name, "tenant": job.tenant, "deleted": True} for job in deleted])
        for job in deleted:
            out.line(f"Deleted {label(job.tenant, job.name)}.")


def _job_options(options: Namespace) -> dict[str, Any]:
    given = {name: value for name, value in vars(options).items() if value is not None}
    plain = ("tenant", "project", "queue", "priority", "missed", "overlap", "paused", "app")
    found = {name: given[name] for name in plain if name in given}
    for name in given.keys() & {"catch_up", "jitter", "expires"}:
        found[name] = parse_duration(given[name], _flag(name))
    for name in given.keys() & {"starts_at", "ends_at"}:
        found[name] = values.moment(given[name], _flag(name), options.timezone)
    if (text := options.payload) is not None:
        found["payload"] = files.json_option(text, "--payload")
    return found


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
