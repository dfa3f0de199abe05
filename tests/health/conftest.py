from datetime import timedelta

import pytest

from django_durable_sched import testing
from django_durable_sched._core import conf
from django_durable_sched.engine.processes.heartbeat import Heartbeat, new_id
from django_durable_sched.models import Node
from django_durable_sched.store import database, fleet
from tests.support.stories import MONDAY


@pytest.fixture
def clock(db):
    """A simulation whose own node is not among the live ones, as long as only `outage`, `tick` and `drain` are used."""
    with testing.simulate(MONDAY, raise_errors=False) as simulation:
        Node.objects.all().delete()
        yield simulation


@pytest.fixture
def lead(clock):
    """`lead()` starts a main process of the current application, which takes the lease."""

    def start():
        heartbeat = Heartbeat(database(), new_id(), Node.Role.TICK)
        heartbeat.join()
        assert fleet.lead(database(), conf.get().app_name, heartbeat.node.id, timedelta(seconds=3))
        return heartbeat.node

    return start


@pytest.fixture
def serve(clock):
    """`serve(*queues)` starts a worker with the handlers that are registered so far."""
    return lambda *queues: Heartbeat(database(), new_id(), Node.Role.WORKER, queues).join()
