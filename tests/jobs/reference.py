"""The rules for one job, written as plainly as possible: it walks every occurrence and never forgets."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django_durable_sched.schedules import Daily, Monthly, Once, Schedule, Weekly, Workdays
from django_durable_sched.schedules._periods import period_over
from tests.support.stories import utc

TINY = timedelta(microseconds=1)


@dataclass
class ModelJob:
    schedule: Schedule
    missed: str
    catch_up: timedelta | None
    starts_at: datetime | None
    ends_at: datetime | None
    max_runs: int | None = None
    runs: int = 0
    #: Occurrences up to here have been dealt with.
    since: datetime | None = None
    paused_at: datetime | None = None
    #: A period that was over when the job was given its timing, and that it was not waiting for.
    too_old: str | None = None

    @property
    def spent(self):
        return self.max_runs is not None and self.runs >= self.max_runs


def unwrapped(schedule):
    return schedule.schedule if isinstance(schedule, Workdays) else schedule


class Reference:
    def __init__(self, now, keep):
        self.now, self.keep, self.job = now, keep, None
        #: Each period that has had a row, and that row's state.
        self.used = {}
        self.runs = []
        #: A backfill cannot tell what ran before this.
        self.same_rule_since = None

    def occurrences(self, after):
        job = self.job
        while (after := job.schedule.next_after(after)) and not (job.ends_at and after > job.ends_at):
            if not (job.starts_at and after < job.starts_at):
                yield after

    def unused(self):
        job = self.job
        for at in () if job.spent else self.occurrences(job.since):
            if (period := job.schedule.period(at)) not in self.used and period != job.too_old:
                yield at

    def next_fire_at(self):
        return next(self.unused(), None)

    def owed(self, until):
        found = []
        for at in self.unused():
            if at > until:
                break
            found.append(at)
        return found

    def write(self, times, state):
        """One row, for the last of the times."""
        if times:
            period = self.job.schedule.period(times[-1])
            self.used[period] = state
            if state == "done":
                self.runs.append((period, len(times) - 1))

    def pass_over(self, state):
        owed = self.owed(self.now)
        self.write(owed, state)
        self.job.since = owed[-1] if owed else self.job.since

    def fire(self):
        job = self.job
        if job is None or job.paused_at or not (owed := self.owed(self.now)):
            return
        limit = job.catch_up
        if limit is None and job.missed == "latest" and isinstance(unwrapped(job.schedule), Daily | Weekly | Monthly):
            limit = timedelta(hours=24)
        late = [at for at in owed if limit and self.now - at > limit]
        if job.missed == "latest":
            self.write(owed, "missed" if late == owed else "done")
            job.runs += late != owed
        else:
            self.write(late, "missed")
            for at in owed[len(late) :]:
                if not job.spent:
                    self.write([at], "done")
                    job.runs += 1
        job.since = owed[-1]

    def advance(self, end):
        self.fire()
        while self.job and not self.job.paused_at and (at := self.next_fire_at()) and at <= end:
            self.now = at
            self.fire()
        self.now = end

    def settle(self, cancel):
        if cancel or self.job.paused_at:
            self.pass_over("cancelled" if cancel else "missed")
        else:
            self.fire()

    def start(self, awaited=None):
        schedule = self.job.schedule
        self.job.too_old = None
        since = max(self.now, (self.job.starts_at or self.now) - TINY)
        if (first := schedule.next_after(since)) and (period := schedule.period(first)) != awaited:
            over = period_over(period) or (period.endswith("Z") and utc(period.removesuffix("Z")) + self.keep)
            self.job.too_old = period if over and over <= self.now else None
        self.job.since = schedule.at - TINY if isinstance(schedule, Once) else self.now
        if isinstance(schedule, Once) and schedule.at < self.now - self.keep:
            self.pass_over("missed")

    def create(self, **options):
        self.job = ModelJob(**options)
        self.start()

    def update(self, cancel, **options):
        changed = {name for name, value in options.items() if getattr(self.job, name) != value}
        retimed = changed & {"schedule", "starts_at", "ends_at", "max_runs"}
        if retimed or cancel:
            self.settle(cancel)
        awaited = (at := self.next_fire_at()) and self.job.schedule.period(at)
        vars(self.job).update(options)
        if "schedule" in changed:
            self.same_rule_since = self.now
        if retimed:
            self.start(awaited)

    def delete(self, cancel):
        self.settle(cancel)
        self.job, self.same_rule_since = None, self.now

    def pause(self):
        if self.next_fire_at() and not self.job.paused_at:
            self.job.paused_at = self.now

    def resume(self):
        job = self.job
        if job.paused_at and job.missed == "latest" and not isinstance(job.schedule, Once):
            overdue = self.owed(self.now)
            self.write(self.owed(job.paused_at), "missed")
            job.since = self.now
            if overdue:
                self.start()
        job.paused_at = None

    def between(self, start, end):
        found = []
        for at in self.occurrences(start):
            if at >= end:
                break
            found.append(at)
        return found

    def backfill(self, times):
        if times and self.owed(times[-1]):
            self.fire()
        for at in times:
            if self.used.get(self.job.schedule.period(at), "missed") == "missed":
                self.write([at], "done")
