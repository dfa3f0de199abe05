"""`targets.celery` on a real RabbitMQ. Only `make test-rabbitmq` collects this folder."""

import os
import signal
from ipaddress import ip_address
from uuid import uuid4

import psutil
import pytest
from celery import Celery
from kombu import Queue

from django_durable_sched import outbox, targets
from tests.support.ports import LOOPBACK, free_port
from tests.support.rabbitmq import RabbitMQ
from tests.support.stories import reloaded


@pytest.fixture(scope="module")
def broker(processes):
    with RabbitMQ() as server:
        yield server


@pytest.fixture
def app(broker, monkeypatch):
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.delenv(f"CELERY_{name}", raising=False)  # They would win over the argument.
    with Celery(broker=broker.url, set_as_current=False, fixups=[]) as app:
        app.conf.task_default_queue = f"queue-{uuid4()}"
        outbox.handler("celery.*", backoff=60)(targets.celery(app, confirm_timeout=2))
        yield app


@pytest.fixture
def send(lenient_sim):
    def send(*args, **options):
        event = outbox.publish("celery.shop.report", {"args": args, "options": options})
        lenient_sim.drain()
        return reloaded(event)

    return send


def arrived(app):
    with app.connection_for_read() as connection:
        get = connection.default_channel.basic_get
        return [message.headers["id"] for message in iter(lambda: get(app.conf.task_default_queue, True), None)]


def uids(*events):
    return [str(event.uid) for event in events]


def test_the_broker_listens_on_loopback_only(broker):
    sockets = [each for pid in broker.pids.values() for each in psutil.Process(pid).net_connections()]
    addresses = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert broker.port in [address.port for address in addresses]
    assert all(ip_address(address.ip).is_loopback for address in addresses)


@pytest.mark.parametrize("backend", [None, "rpc://"])
def test_tasks_arrive_over_one_connection(app, broker, send, backend):
    app.conf.result_backend = backend
    app.task(name="shop.report", shared=False)(uids)
    events = [send()]
    ours = connections_to(broker)
    events += [send(), send()]
    assert connections_to(broker) <= ours != set()
    assert [event.state for event in events] == ["done"] * 3
    assert arrived(app) == uids(*events)


def connections_to(broker):
    return {each.laddr for each in psutil.Process().net_connections() if each.raddr == (LOOPBACK, broker.port)}


def test_nothing_is_lost_to_a_memory_alarm_and_a_restart(app, broker, send, lenient_sim):
    before = send()
    broker.raise_memory_alarm()
    # On the open connection, on a new one, and with a policy that would have Celery try for ever.
    during = [send(), send("x" * 1_000_000), send(retry=True, retry_policy={"max_retries": None})]
    broker.kill()
    broker.start()
    assert [event.state for event in during] == ["pending"] * 3
    assert "It may have a memory or disk alarm" in during[0].errors[0]["error"]

    lenient_sim.advance(minutes=5)

    assert [reloaded(event).state for event in during] == ["done"] * 3
    assert set(arrived(app)) == set(uids(before, *during))


def test_a_connection_that_a_restart_closed_costs_no_attempt(app, broker, send):
    before = send()
    broker.kill()
    broker.start()
    after = send()
    assert (after.state, after.attempts) == ("done", 1)
    assert arrived(app) == uids(before, after)


def test_a_frozen_broker_holds_no_thread(app, broker, send):
    assert send().state == "done"
    os.kill(broker.pids["node"], signal.SIGSTOP)
    try:
        on_the_open_connection, on_a_new_one = send(), send()
    finally:
        os.kill(broker.pids["node"], signal.SIGCONT)
    assert (on_the_open_connection.state, on_a_new_one.state, send().state) == ("pending", "pending", "done")


def test_a_task_that_a_full_queue_rejects_is_not_done(app, send):
    room_for_one = {"x-max-length": 1, "x-overflow": "reject-publish"}
    app.conf.task_queues = [Queue(app.conf.task_default_queue, queue_arguments=room_for_one)]
    taken, rejected = send(), send()
    assert (taken.state, rejected.state) == ("done", "pending")
    assert arrived(app) == uids(taken)


def test_the_next_address_is_tried_if_the_first_is_down(app, broker, send):
    app.conf.broker_write_url = f"amqp://{LOOPBACK}:{free_port()}//;{broker.url}"
    event = send()
    assert (event.state, arrived(app)) == ("done", uids(event))
