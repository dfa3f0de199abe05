import os
import time

from django.db import connection
from django.db.backends.signals import connection_created

from django_durable_sched import notifications, outbox, targets


@outbox.handler("noop")
def noop(event):
    pass


outbox.handler("noop.*")(noop)
outbox.handler("noop.once", max_attempts=1)(noop)
outbox.handler("many", batch=500)(noop)
outbox.handler("hourly", limits=[outbox.Rate(1, per=3600, by="tenant")])(noop)
outbox.handler("brisk", limits=[outbox.Rate(5000, per=1)])(noop)


@outbox.handler("fail", backoff=3600)
def fail(event):
    raise ValueError(f"no such order: {event.id}")


@outbox.handler("sleep*")
def sleep(event):
    time.sleep(event.payload)


@outbox.handler("partner", limits=[outbox.Rate(10, per=1, by="tenant")])
def partner(event):
    """Notes its tenant's number and the microsecond of its start. The database shares this machine's clock."""
    started = time.time_ns() // 1000
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO bench_row (value) VALUES (%s)", [event.payload * 10**17 + started])


@outbox.handler("wait")
def wait(event):
    time.sleep(0.02)


@outbox.handler("insert", atomic=True)
def insert(event):
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO bench_row (value) VALUES (%s)", [event.id])


@outbox.handler("clock", keep_result=True)
def clock(event):
    time.sleep(event.payload)
    return time.time()


@outbox.handler("flow.gather", keep_result=True)
def gather(event):
    return len(event.gather("all", (outbox.Call("noop", {"i": i}) for i in range(event.payload))))


@outbox.handler("flow.steps", keep_result=True)
def steps(event):
    return len([event.step(str(n), lambda n=n: n) for n in range(event.payload)])


@outbox.handler("flow.wakes", keep_result=True)
def wakes(event):
    """After so many steps, the seconds that each of ten wake-ups takes."""
    steps(event)
    start = event.step("start", time.time)
    for n in range(10):
        event.sleep(f"nap {n}", 0.001)
    return (time.time() - start) / 10


@outbox.handler("flow.sleep")
def nap(event):
    event.sleep("nap", 86_400)


@outbox.handler("stopwatch")
def stopwatch(event):
    started = time.time()
    print("late", started - (event.payload or event.scheduled_for.timestamp()), flush=True)


if servers := os.environ.get("BENCH_KAFKA"):
    outbox.handler("kafka")(targets.kafka({"bootstrap.servers": servers}, topic="orders"))

if os.environ.get("BENCH_COUNT_STATEMENTS"):
    # With a route, a worker polls for notifications too, which is the most that an idle node does.
    notifications.route("nobody")(lambda notification: notifications.Offer.ABSENT)

    def announce(execute, *arguments):
        os.write(1, b"statement\n")
        return execute(*arguments)

    def count_statements(connection, **kwargs):
        connection.execute_wrappers[:] = [announce]

    connection_created.connect(count_statements)
