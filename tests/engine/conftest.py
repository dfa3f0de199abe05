import pytest

from django_durable_sched.engine.processes.heartbeat import Heartbeat, new_id
from django_durable_sched.engine.workers.loop import Worker
from django_durable_sched.store import database


@pytest.fixture
def start_worker(transactional_db, settings):
    """Start a real worker on threads of this process, so that its handlers can share barriers with the test."""
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"POLL_INTERVAL": 0.05}
    workers = []

    def start(threads=4, queues=("default", "mail")):
        workers.append(Worker(database(), Heartbeat(database(), new_id(), "worker", queues), threads))
        workers[-1].start()
        return workers[-1]

    yield start
    for worker in workers:
        worker.stop()
    for worker in workers:
        worker.join(30)
        assert not worker.is_alive()
