"""What a subcommand is, and how it names a job."""

from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from typing import ClassVar

from ... import jobs
from ..._core import tenant_names, validate
from ..._present.records import label
from ...exceptions import JobNotFound
from ...models import Job
from .output import Output

_MOST_NAMES_COMPARED = 2000


class Subcommand(ABC):
    """The dispatcher adds `--json`, sets the actor, and turns a `SchedError` or `CommandError` into one line."""

    help: ClassVar[str]

    @abstractmethod
    def add_arguments(self, parser: ArgumentParser) -> None: ...

    @abstractmethod
    def run(self, options: Namespace, out: Output) -> None: ...


def add_tenant_filter(parser: ArgumentParser) -> None:
    parser.add_argument("--tenant", help="Only this tenant. Default: all.")


def add_job_tenant(parser: ArgumentParser) -> None:
    parser.add_argument("--tenant", help="The job's tenant. Default: the current one, or none.")


def given_or_current(tenant: str | None) -> str:
    """The one tenant that `--tenant` means where it is no filter. An empty one is given, and means none."""
    return tenant_names.current() if tenant is None else tenant


def existing_job(name: str, tenant: str | None) -> Job:
    """The job, or an error that says what was probably meant."""
    tenant = given_or_current(tenant)
    if job := jobs.get(name, tenant=tenant):
        return job
    if not tenant and (elsewhere := jobs.find(app="*").filter(name=name).first()):
        hint = f" Tenant {elsewhere.tenant!r} has one: name it with --tenant."
    else:
        names = jobs.find(tenant=tenant).values_list("name", flat=True)[:_MOST_NAMES_COMPARED]
        hint = validate.suggestion(name, list(names))
    raise JobNotFound(f"{label(tenant, name)} does not exist.{hint}")
