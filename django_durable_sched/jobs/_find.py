"""Looking jobs up."""

from django.db.models import QuerySet

from .. import conf, validate
from ..exceptions import JobNotFound
from ..models import Job
from ..store import Database, database, job_rows, ready
from ._spec import checked_key


def get(name: str, *, tenant: str = "") -> Job | None:
    tenant, name = checked_key(name, tenant)
    return Job.objects.using(database().alias).filter(tenant=tenant, name=name).first()


def find(
    *,
    tenant: str | None = None,
    status: str | None = None,
    topic: str | None = None,
    prefix: str | None = None,
    app: str | None = None,
) -> QuerySet[Job]:
    """Jobs in order of name. None matches any value, but for `app` it means ours and the unowned; `"*"` is any."""
    jobs = Job.objects.using(database().alias).order_by("name", "tenant")
    for field, value in (("tenant", tenant), ("topic", topic), ("app", None if app == "*" else app)):
        if value is not None:
            jobs = jobs.filter(**{field: validate.name(value, field, blank=True)})
    if app is None:
        jobs = jobs.filter(app__in=conf.get().apps)
    if status is not None:
        jobs = jobs.filter(status=validate.choice(status, "status", Job.Status.values))
    if prefix is not None:
        # A range, because LIKE ignores letter case on SQLite.
        jobs = jobs.filter(name__range=ready.span(validate.name(prefix, "prefix", blank=True) + "*"))
    return jobs


def locked(db: Database, name: str, tenant: str) -> Job:
    """Lock a job until the transaction ends. Read the clock after this, never before."""
    key = checked_key(name, tenant)
    if job := job_rows.lock(db, *key):
        return job
    raise JobNotFound(f"{label(*key)} does not exist.")


def label(tenant: str, name: str) -> str:
    return f"job {name!r} of tenant {tenant!r}" if tenant else f"job {name!r}"
