"""Jobs that follow a row of the site's, for `fields.ScheduleField`. Each call joins the caller's transaction.

Such a job is known by its name alone, since its row may have been given another tenant. With `within`, names are only
unique within a tenant, as under django-tenants, and no other tenant's job is touched.
"""

from collections.abc import Collection, Sequence

from django.db.models import F, QuerySet

from .._present import lookups
from ..models import Job, OutboxEvent
from ..store import Database, database
from ..store.batching import batches
from ..store.jobs import job_rows
from ..store.queue.dirty import FLAGS
from ..store.workflows import steps
from . import _audit, _edit, _timing
from ._apply import apply
from ._spec import Spec


def find(names: Collection[str], *, within: str | None = None) -> dict[str, Job]:
    return {job.name: job for batch in batches(names) for job in _live(within).filter(name__in=batch)}


def named(prefix: str, *, within: str | None = None) -> list[str]:
    return list(_live(within).filter(lookups.starts_with("name", prefix)).values_list("name", flat=True))


def put(specs: Sequence[Spec], *, within: str | None = None) -> None:
    """Create the jobs, or make them match. One that does already is not written to, and each keeps its pause."""
    db = database()
    found = find([spec.name for spec in specs], within=within)
    with db.transaction():
        for spec in specs:
            if (job := found.get(spec.name)) and job.tenant != (tenant := spec._key()[0]):
                _move(db, job, tenant)
        for batch in batches(job for job in apply(specs) if not job.owned):
            db.objects(Job).filter(id__in=[job.id for job in batch]).update(owned=True)
            if within is None:
                _take_over(db, batch)


def drop(names: Collection[str], *, within: str | None = None) -> None:
    """Delete the jobs, and cancel what they have pending."""
    db = database()
    for name, found in sorted(find(names, within=within).items()):
        with db.transaction():
            if job := job_rows.lock(db, found.tenant, name):
                _edit.remove(db, job, db.now(), cancel_pending=True)


def make_way(loaded: Job, using: str) -> None:
    """Before a job is loaded from a dump, delete the one that its row was given by an earlier load."""
    if loaded.owned and loaded.deleted_at is None:
        namesake = _live(loaded.tenant).using(using).filter(name=loaded.name).exclude(id=loaded.id)
        # With no audit event: in the middle of a load, the next id of an event may be taken.
        namesake.update(deleted_at=database().now())


def _live(within: str | None) -> QuerySet[Job]:
    return Job.objects.using(database().alias).filter(owned=True, **({} if within is None else {"tenant": within}))


def _take_over(db: Database, created: Sequence[Job]) -> None:
    """Set `moved` on a new job if a deleted job of the same name may have used a period under another tenant."""
    by_name = {job.name: job for job in created}
    earlier = db.objects(Job).filter(name__in=by_name, owned=True, deleted_at__isnull=False)
    names = {
        name
        for name, tenant, moved in earlier.values_list("name", "tenant", "moved")
        if moved or tenant != by_name[name].tenant
    }
    if heirs := [job for job in created if job.name in names]:
        db.objects(Job).filter(id__in=[job.id for job in heirs]).update(moved=True)
        for job in heirs:
            job.owned = job.moved = True
        # From its creation: a fire that has come due since then is still owed.
        _timing.aim(db, [(job, job.schedule) for job in heirs if job.next_fire_at], heirs[0].created_at)
        job_rows.save(db, heirs)


def _move(db: Database, found: Job, tenant: str) -> None:
    """Change a job's tenant in place, so that it keeps its pause, its count of runs and what it owes."""
    if (job := job_rows.lock(db, found.tenant, found.name)) is None:
        return
    db.objects(Job).filter(id=job.id).update(tenant=tenant, moved=True)
    pending = db.objects(OutboxEvent).filter(job=job, finished_at=None, state="pending")
    pending.update(tenant=tenant, **FLAGS | {"waits_for": F("waits_for")})
    steps.move(db, list(pending.filter(begun=True).values_list("id", flat=True)), tenant)
    entry = {"fields": ["tenant"], "changes": {}}  # the other tenant's name is not this one's to read
    job.tenant = tenant
    _audit.record(db, "updated", [(job, {**entry, "next_fire_at": job.next_fire_at})], db.now())
