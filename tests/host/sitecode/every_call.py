from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from django_durable_sched import jobs, testing
from django_durable_sched.schedules import Daily, Every

with transaction.atomic(using="ours"):
    jobs.create("rolled back", Daily("09:00"), "siteapp.jobs.pulse")
    transaction.set_rollback(True, using="ours")
with testing.simulate(timezone.now() - timedelta(days=20)) as sim:
    jobs.pause("pulse")
    jobs.create("sync", Daily("09:00"), "siteapp.jobs.pulse")
    jobs.apply([jobs.Spec("sync", Every(days=1), "siteapp.jobs.pulse", paused=True)])
    jobs.update("sync", paused=True, overlap="queue", cancel_pending=True)
    sim.advance(days=2)
    assert len(jobs.backfill("sync", sim.now - timedelta(days=2), sim.now)) == 2
    jobs.resume("sync")
    jobs.trigger("sync")
    assert sim.drain() == 3
    assert jobs.delete("sync")
    assert [job.name for job in jobs.find()] == ["pulse"]
    sim.advance(days=15)
