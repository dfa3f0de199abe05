"""Jobs that follow a row of the site's."""

from django_durable_sched import jobs
from django_durable_sched.jobs import Spec, owned
from django_durable_sched.schedules import Daily, Once
from tests.support.stories import MONDAY, states


def test_a_move_to_another_tenant_keeps_what_is_owed_and_fires_no_period_again(sim, runs):
    owned.put([Spec("report", Daily("09:00"), "work", tenant="acme", overlap="queue")])
    sim.outage(hours=10)
    sim.tick()

    owned.put([Spec("report", Daily("17:00"), "work", tenant="globex", overlap="queue")])
    sim.advance(days=1, hours=8)

    assert [(run.tenant, run.period) for run in runs] == [("globex", "2026-10-05"), ("globex", "2026-10-06")]
    assert [(job.tenant, job.runs) for job in jobs.find()] == [("globex", 2)]


def test_within_a_tenant_a_namesake_is_left_alone(sim, runs):
    for tenant in ("acme", "globex"):
        owned.put([Spec("report", Daily("09:00"), "work", tenant=tenant)], within=tenant)
    sim.outage(hours=9)
    sim.tick()

    owned.drop(["report"], within="acme")

    assert ([job.tenant for job in jobs.find()], states("work")) == (["globex"], {"cancelled": 1, "pending": 1})


def test_it_is_pruned_only_once_it_is_dropped(sim, runs):
    owned.put([Spec("once", Once(MONDAY), "work")])
    sim.advance(days=30)
    job = jobs.get("once")
    assert job.status == "completed"

    owned.drop(["once"])
    sim.advance(days=30)

    assert not type(job)._base_manager.exists()
