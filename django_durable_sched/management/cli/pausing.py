"""`sched pause` and `resume`, of jobs or of events, and `sched pauses`."""

from abc import abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import ClassVar

from django.core.management.base import CommandError

from ... import db, jobs, outbox
from ..._core import conf, registry, validate
from ..._present import records
from ...exceptions import InvalidInput, JobNotFound
from ...jobs import readings
from ...models import Job
from . import display
from .base import Subcommand, add_tenant_filter
from .change import OnJobs
from .output import Output, when

Arguments = dict[str, str | None]


class _OnJobsOrEvents(OnJobs):
    verb: ClassVar[str]
    act_on_job: Callable[..., Job]

    @abstractmethod
    def act_on_events(self, arguments: Arguments, out: Output) -> None: ...

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("names", nargs="*", metavar="NAME", help="A job.")
        parser.add_argument("--tenant", help="The job's, by default the current one. Or the events', by default any.")
        events = parser.add_argument_group("events, in place of jobs", "Those that match all that is given.")
        events.add_argument("--queue")
        events.add_argument("--topic", help="A topic, or a prefix and *, in quotes.")
        events.add_argument("--events", action="store_true", help="With --tenant alone: all of that tenant's.")

    def run(self, options: Namespace, out: Output) -> None:
        # --tenant alone never means events: a script whose list of names came out empty would stop a whole tenant.
        of_events = options.events or options.queue is not None or options.topic is not None
        arguments = {name: getattr(options, name) for name in ("queue", "topic", "tenant")}
        if options.names and of_events:
            problem = "Give either the names of jobs, or --queue, --topic or --events. Put a topic with a * in quotes."
        elif options.names:
            return self._on_jobs(options, out)
        elif not any(value is not None for value in arguments.values()):
            problem = (
                f"Name the jobs to {options.subcommand}, or for events give --queue, --topic or --events --tenant."
            )
        elif not of_events:
            problem = f"Name the jobs to {options.subcommand}. For all of that tenant's events instead, add --events."
        else:
            return self.act_on_events(arguments, out)
        raise CommandError(problem, returncode=2)

    def _on_jobs(self, options: Namespace, out: Output) -> None:
        try:
            changes = self.each(options, out, self.act_on_job)
        except JobNotFound as error:
            raise JobNotFound(f"{error}{_meant_events(options.names[0])}") from None
        out.json([readings.record(job) for _, job in changes])
        for before, job in changes:
            name = records.label(job.tenant, job.name)
            if job.status == before.status:
                out.line(f"Nothing to do: {name} is {job.status}.")
            else:
                out.line(f"{self.verb} {name}." + ("" if job.paused else f" {display.standing(job)}"))


class Pause(_OnJobsOrEvents):
    help = "Stop jobs from firing, or hold the events of a queue, topic or tenant."
    verb, act_on_job = "Paused", staticmethod(jobs.pause)

    def act_on_events(self, arguments: Arguments, out: Output) -> None:
        pause = None
        # A second round is only needed if someone ends the pause between the two statements.
        while pause is None:
            is_new = outbox.pause(**arguments)
            pause = records.made_with(arguments, outbox.pauses())
        out.json(records.of_pause(pause))
        if is_new:
            out.line(f"Paused {pause}. Running events finish, and the others wait.")
        else:
            by = f" by {pause.actor}" if pause.actor else ""
            out.line(f"Nothing to do: {pause} was paused{by} at {when(pause.since)}.")
        if pause.topic and not _is_known(pause.topic):
            hint = validate.suggestion(pause.topic, list(registry.handlers))
            out.caution(f"no handler in this code matches {pause.topic!r}.{hint}")


class Resume(_OnJobsOrEvents):
    help = "Let paused or dead jobs fire again, or end the pause of a queue, topic or tenant."
    verb, act_on_job = "Resumed", staticmethod(jobs.resume)

    def act_on_events(self, arguments: Arguments, out: Output) -> None:
        pause = records.made_with(arguments, outbox.pauses())
        with db.atomic():
            if not outbox.resume(**arguments) or pause is None:
                existing = records.pauses_in_words(outbox.pauses())
                raise InvalidInput(f"No pause was made with just these options. {existing}")
        out.json(records.of_pause(pause))
        out.line(f"Resumed {pause}.")
        if others := outbox.pauses():
            out.line(records.pauses_in_words(others))


class Pauses(Subcommand):
    help = "List the pauses of queues, topics and tenants."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_tenant_filter(parser)

    def run(self, options: Namespace, out: Output) -> None:
        pauses = affecting(options.tenant)
        out.json(list(map(records.of_pause, pauses)))
        table(pauses, out)


def affecting(tenant: str | None) -> list[outbox.Pause]:
    """Every pause, or those that can hold one tenant's events."""
    return [pause for pause in outbox.pauses() if tenant is None or pause.tenant in (None, tenant)]


def table(pauses: Sequence[outbox.Pause], out: Output) -> None:
    out.table(
        ["paused", "since", "by"],
        ([pause, pause.since, pause.actor] for pause in pauses),
        empty="No queue, topic or tenant is paused. For jobs, see: sched list --status paused",
        optional=["by"],
    )


def _is_known(pattern: str) -> bool:
    known = (*registry.handlers, *conf.get().external_topics)
    return any(registry.matches(pattern, other) or registry.matches(other, pattern) for other in known)


def _meant_events(name: str) -> str:
    if name in conf.get().queues:
        return f" For the queue {name!r}, use --queue."
    return f" For the topic {name!r}, use --topic." if name in registry.handlers else ""
