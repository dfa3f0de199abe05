"""Aiming jobs again when the holiday data has changed, which it does only with a deploy.

The tick does the same for a job that comes due. That is too late for an occurrence that has moved to an earlier day.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from .. import conf
from ..exceptions import InvalidSchedule
from ..models import Job
from ..schedules import kinds
from ..store import Database, job_rows
from ..store.base import BATCH
from . import _fire, _timing
from ._plan import Rule


def aim_again(db: Database) -> Iterator[int]:
    """Yield how many jobs of each page were moved."""
    ours = Job.objects.using(db.alias).filter(app__in=conf.get().apps, status=Job.Status.ACTIVE)
    jobs, after = ours.filter(schedule_data__kind="workdays").defer("payload").order_by("id"), 0
    while page := list(jobs.filter(id__gt=after)[:BATCH]):
        after, stale = page[-1].id, [job.id for job in page if _aimed(job) != job.next_fire_at]
        for id in stale:
            with db.engine_transaction():
                # One that someone holds is being edited or fired, and either aims it.
                for job in jobs.filter(id=id).select_for_update(no_key=True, skip_locked=True):
                    _timing.point_at(job, _aimed(job), db.now())
                    job.used_periods = _fire.still_ahead(_rule(job), job.next_fire_at)
                    job_rows.save(db, [job])
                    db.wake("jobs")
        yield len(stale)


def _rule(job: Job) -> Rule:
    return Rule(job.schedule, job.ends_at, frozenset(job.used_periods.split()))


def _aimed(job: Job) -> datetime | None:
    stored: datetime | None = job.next_fire_at
    with suppress(InvalidSchedule):  # the tick reports it
        if stored and kinds.is_ours(job.schedule_data):
            return _rule(job).exact(stored)
    return stored
