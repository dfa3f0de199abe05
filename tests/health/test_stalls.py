"""A queue that starts nothing, and housekeeping that keeps failing."""

from datetime import timedelta

import pytest
from django.db import OperationalError

from django_durable_sched import health, outbox
from django_durable_sched.engine.maintenance import pruning
from django_durable_sched.engine.maintenance.loop import Maintenance
from django_durable_sched.engine.processes.heartbeat import Heartbeat
from django_durable_sched.models import Node
from django_durable_sched.store import database
from django_durable_sched.store.queue import endings
from tests.support.engine import claim
from tests.support.waiting import wait_until

STALLED = (
    "Queue 'default' has work that may start, and has started none for 5 minutes. "
    "Its workers' threads are busy or hung."
)


def after(sim, minutes, tenant=None):
    """The problems that are about stalls, with the simulation's node still alive but running nothing."""
    sim.outage(minutes=minutes)
    Node.objects.update(expires_at=sim.now + timedelta(minutes=1))
    return [problem for problem in health.check(tenant).problems if "may start" in problem]


@pytest.mark.parametrize("options", [{}, {"ordering_key": "k"}])
def test_hung_threads_fail_the_check_and_are_listed(sim, runs, options):
    sim.advance()
    hung = outbox.publish("work")
    claim(database())
    outbox.publish("work", tenant="acme", **options)

    assert (after(sim, 4), health.check().long_runs) == ([], ())
    assert (after(sim, 2), after(sim, 0, "acme"), after(sim, 0, "globex")) == ([STALLED], [STALLED], [])
    assert health.check().long_runs == (health.LongRun(hung.id, "work", "default", timedelta(minutes=6)),)
    assert health.check("acme").long_runs == ()


@pytest.mark.parametrize("finished", [False, True])
def test_a_backlog_that_moves_is_no_stall(sim, runs, finished):
    sim.advance()
    outbox.publish_many("work", range(2))
    sim.outage(minutes=4)
    claims = claim(database(), most=1)
    if finished:
        endings.acknowledge(database(), claims)

    assert (after(sim, 4), after(sim, 2)) == ([], [STALLED])


def test_work_that_may_not_start_is_no_stall_and_hides_none(sim, runs):
    outbox.handler("limited", concurrency=1)(print)
    sim.advance()
    outbox.publish("limited")
    claim(database())
    outbox.publish_calls(outbox.Call("limited", tenant=n) for n in range(30))
    outbox.publish("work", tenant="paused"), outbox.pause(tenant="paused"), outbox.publish("nobody")
    outbox.publish("work", ordering_key="k", delay=3600), outbox.publish("work", ordering_key="k")

    assert after(sim, 6) == []
    outbox.publish("work")
    assert after(sim, 6) == [STALLED]


@pytest.mark.django_db(transaction=True)
def test_housekeeping_that_keeps_failing_is_named_until_it_works(settings, monkeypatch, request):
    def broken():
        raise OperationalError("the disk is full")
        yield

    def failing(tenant=None):
        return [problem for problem in health.check(tenant).problems if "keeps failing" in problem]

    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"WORKER_LEASE": 0.6}
    monkeypatch.setattr(pruning, "due", lambda *args, **kwargs: [iter([1]), broken(), iter([1])])
    loop = Maintenance(database(), Heartbeat(database(), "node", "tick"), lambda: True, print)
    loop.start()
    request.addfinalizer(lambda: (loop.stop(), loop.join(30)))

    assert wait_until(failing) == ["Pruning keeps failing: OperationalError: the disk is full"]
    assert wait_until(lambda: failing("acme")) == ["Pruning keeps failing."]
    monkeypatch.undo()
    wait_until(lambda: health.check().nodes and not failing())
