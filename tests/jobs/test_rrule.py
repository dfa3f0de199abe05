"""A job on a recurrence rule."""

from datetime import timedelta

from django_durable_sched import jobs
from django_durable_sched.schedules import RRule


def test_a_job_moved_to_a_later_hour_does_not_fire_twice_that_day(sim, runs):
    start = sim.now.replace(hour=9, minute=0, second=0, microsecond=0) + timedelta(days=1)
    jobs.create("report", RRule("FREQ=WEEKLY", start), "work")
    sim.advance(seconds=(start - sim.now).total_seconds() + 60)
    job = jobs.update("report", schedule=RRule("FREQ=WEEKLY;BYHOUR=17", start))
    assert len(runs) == 1
    assert job.next_fire_at == start + timedelta(days=7, hours=8)
