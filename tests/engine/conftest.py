import pytest

from django_durable_sched.engine.processes.heartbeat import Heartbeat, new_id
from django_durable_sched.engine.worker.loop import Worker
from django_durable_sched.store import database
from tests.support.waiting import join


@pytest.fixture
def start_worker(transactional_db, settings):
    """Start a real worker on threads of this process, so that its handlers can share barriers with the test."""
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"POLL_INTERVAL": 0.05}
    workers = []

    def start(threads=4, queues=("default", "mail"), *, stop_when_idle=False):
        worker = Worker(database(), Heartbeat(database(), new_id(), "worker", queues), threads)
        worker.stop_when_idle = stop_when_idle
        worker.start()
        workers.append(worker)
        return worker

    yield start
    for worker in workers:
        worker.stop()
    for worker in workers:
        join(worker, 30)
