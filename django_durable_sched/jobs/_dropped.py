"""Noticing that a new schedule costs a job the run that it was waiting for."""

from datetime import datetime, time, timedelta

from .._present.records import readable_schedule
from ..models import Job
from ..schedules import Monthly, Schedule, Weekly, read_zone
from ._plan import INSTANT

_LONGEST_PERIOD = timedelta(days=32)


def run_dropped_by(schedule: Schedule, job: Job, now: datetime) -> datetime | None:
    """The job's next fire, if `schedule` moves that day's, week's or month's run to a time that has passed."""
    old, due = readable_schedule(job), job.next_fire_at
    if not (old and due and due > now and job.status == Job.Status.ACTIVE and old._ours and schedule._ours):
        return None
    if type(old) is type(schedule) and type(old) in (Weekly, Monthly):
        passed = [at for at in schedule.upcoming(now - _LONGEST_PERIOD, 6) if at <= now]
        return due if old.period(due) in map(schedule.period, passed) else None
    zone = read_zone(schedule.timezone)
    today = datetime.combine(now.astimezone(zone).date(), time(), zone)
    tomorrow = today + timedelta(days=1)
    if due >= tomorrow or (job.last_fired_at and job.last_fired_at >= today):
        return None
    first, coming = schedule.next_after(today - INSTANT), schedule.next_after(now)
    return due if first and first <= now and coming and coming >= tomorrow else None
