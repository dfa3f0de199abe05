from threading import Barrier

import pytest
from django.db import transaction

from django_durable_sched.engine.processes.heartbeat import Heartbeat, new_id
from django_durable_sched.engine.worker.executors.calling_thread import CallingThreadExecutor
from django_durable_sched.engine.worker.loop import Worker
from django_durable_sched.store import database


@pytest.fixture
def drain():
    heartbeat = Heartbeat(database(), new_id(), "worker", ["default"])
    return lambda: Worker(database(), heartbeat, CallingThreadExecutor(database(), lambda error: None)).drain("")


@pytest.fixture
def while_open(in_thread):
    """Do something in a transaction on another connection, and `meanwhile` on ours before that one ends."""

    def run(something, meanwhile, *, commit=True):
        held, released = Barrier(2, timeout=30), Barrier(2, timeout=60)

        def slow():
            with transaction.atomic():
                something()
                held.wait()
                released.wait()
                transaction.set_rollback(not commit)

        with in_thread(slow):
            held.wait()
            meanwhile()
            released.wait()

    return run
