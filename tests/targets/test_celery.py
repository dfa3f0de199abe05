import shutil
import sys
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
from celery import Celery
from celery.beat import ScheduleEntry, Scheduler

from django_durable_sched import jobs, outbox, targets
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.schedules import Once
from tests.support.ports import LOOPBACK, free_port
from tests.support.stories import MONDAY, reloaded, utc


@pytest.fixture
def app(monkeypatch):
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.delenv(f"CELERY_{name}", raising=False)  # They would win over the argument.
    with Celery(broker="memory://", set_as_current=False, fixups=[]) as app:
        app.queue = f"queue-{uuid4()}"  # The memory broker is shared by the whole process.
        outbox.handler("celery.*")(targets.celery(app))
        yield app


def report(*args, **kwargs):
    pass


def take(app):
    with app.connection_for_read() as connection:
        return connection.default_channel.basic_get(app.queue, no_ack=True)


def fire(sim, task, **payload):
    job = jobs.create("nightly", Once(MONDAY), f"celery.{task}", payload=payload)
    sim.advance()
    return job.events.get()


@pytest.mark.parametrize("registered", [False, True])
@pytest.mark.parametrize("expires", [90, utc("2026-10-06")])
def test_the_message_is_the_one_that_beat_sends(sim, app, registered, expires):
    if registered:
        app.task(name="shop.report", shared=False, time_limit=30)(report)
    call = {"args": [1, "é"], "kwargs": {"full": True}}
    options = {
        "queue": app.queue,
        "priority": 7,
        "expires": expires,
        "headers": {"periodic_task_name": "nightly", "a": 1},
    }
    event = fire(sim, "shop.report", **call, options=options)
    entry = ScheduleEntry("nightly", "shop.report", schedule=60, app=app, **call, options=options)
    with app.producer_or_acquire() as producer:
        Scheduler(app, lazy=True).apply_async(entry, producer=producer, advance=False)

    def essence(message):
        # Older versions of beat do not mark their tasks.
        headers = {**message.headers, "id": None, "root_id": None, "celery_beat_task": True}
        kept = {name: message.properties[name] for name in ("priority", "expiration")}
        return message.decode(), headers, kept, message.delivery_info

    ours, beats = take(app), take(app)
    assert (event.state, ours.headers["id"]) == ("done", str(event.uid))
    assert essence(ours) == essence(beats)
    assert datetime.fromisoformat(ours.headers["expires"]) in (expires, MONDAY + timedelta(seconds=90))


def test_an_exchange_and_a_routing_key_are_carried(sim, app):
    with app.connection_for_write() as connection:
        channel = connection.default_channel
        channel.exchange_declare("reports", "topic")
        channel.queue_declare(app.queue)
        channel.queue_bind(app.queue, "reports", "eu.*")
    fire(sim, "shop.report", options={"exchange": "reports", "routing_key": "eu.daily"})
    assert take(app).delivery_info == {"exchange": "reports", "routing_key": "eu.daily"}


def test_a_tasks_own_options_apply_although_nothing_has_imported_it(sim, app, monkeypatch, tmp_path):
    shutil.copy(Path(__file__).with_name("sitecode") / "lazy_celery_tasks.py", tmp_path)
    monkeypatch.setitem(sys.modules, "site_celery", SimpleNamespace(app=app))
    monkeypatch.syspath_prepend(tmp_path)
    app.conf.include = ["lazy_celery_tasks"]
    fire(sim, "lazy_celery_tasks.report", options={"queue": app.queue, "time_limit": None})
    message = take(app)
    assert (message.headers["timelimit"][0], message.headers["periodic_task_name"]) == (40, "nightly")


def test_the_apps_routes_apply(sim, app):
    app.conf.task_routes = {"shop.*": {"queue": app.queue}}
    outbox.publish("celery.shop.report")
    sim.drain()
    assert take(app).headers["task"] == "shop.report"


@pytest.mark.parametrize(
    "options", [{"link": {"task": "other"}}, {"task_id": "mine"}, {"expires": "soon"}, {"eta": 5}, {"headers": "x"}]
)
def test_a_bad_option_is_dead_at_once_and_nothing_is_sent(sim, app, options):
    event = fire(sim, "shop.report", options={"queue": app.queue, **options})
    assert (reloaded(event).state, take(app)) == ("dead", None)
    assert next(iter(options)) in event.reason


def test_something_other_than_an_app_is_refused():
    with pytest.raises(InvalidInput, match="must be a Celery application"):
        targets.celery("shop.celery.app")


def test_an_eager_task_needs_no_broker(sim, app):
    app.conf.update(broker_write_url=f"amqp://{LOOPBACK}:{free_port()}//", task_always_eager=True)
    calls = []

    @app.task(name="shop.count", shared=False)
    def count(number):
        calls.append(number)

    assert (fire(sim, "shop.count", args=[3]).state, calls) == ("done", [3])


@pytest.mark.parametrize("timeout", [0, None, "soon"])
def test_a_bad_confirm_timeout_is_refused(app, timeout):
    with pytest.raises(InvalidInput, match="confirm_timeout"):
        targets.celery(app, confirm_timeout=timeout)
