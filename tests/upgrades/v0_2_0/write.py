"""The site's life under the release: it leaves something of every kind that 0.1.0 could not store.

`python -m tests.upgrades` runs this, on the release's code alone, so it may name that release's private parts.
"""

import multiprocessing
import socket
from contextlib import suppress
from unittest import mock

from django.core.mail import EmailMessage
from django.core.management import call_command
from django.db import connections
from django.test import override_settings

from django_durable_sched import jobs, notifications, outbox, testing
from django_durable_sched.models import OutboxEvent, StepRow
from django_durable_sched.outbox import Debounce
from django_durable_sched.schedules import Daily, Every, Once, RRule, Workdays
from tests.upgrades.ledger import running_code
from tests.upgrades.releases import CHECKOUT, PACKAGE
from tests.upgrades.v0_1_0 import trouble
from tests.upgrades.v0_2_0 import BATCH_MEMBERS, STOPPED_AT, april, tasks
from tests.upgrades.v0_2_0.jobs import DECLARED, HOUR, Shifts, double, failing, silent, total
from tests.upgrades.v0_2_0.models import Report
from tests.upgrades.v0_2_0.outside import as_the_warehouse, endpoint

#: The package's errors that nothing else here provokes, with their arguments.
ERRORS = {
    "codec.TooLarge": ["larger than 1 MiB"],
    "consistency._take.NotCommitted": ["not committed"],
    "engine.errors.NoConnection": ["no connection"],
    "engine.errors.TimedOut": ["the time is up"],
    "exceptions.InvalidInput": ["invalid"],
    "exceptions.InvalidSchedule": ["invalid"],
    "exceptions.JobExists": ["taken"],
    "exceptions.JobNotFound": ["missing"],
    "exceptions.SchedError": ["unreadable"],
    "outbox.Abort": ["no such order"],
    "outbox.control.Unreachable": ["the broker is away", 3 * 3600],
    "schemas.SchemaGone": ["dropped"],
    "targets._kafka_producer.KafkaRefused": ["refused"],
    "targets._webhook.WebhookFailed": ["answered 500"],
    "task_backend._queue.TaskMissing": ["missing"],
}


def until(sim, moment):
    sim.advance(moment - sim.now)


def jobs_of_every_kind(sim):
    start = april(15, 8)
    jobs.create("rrule", RRule("FREQ=DAILY;INTERVAL=2;COUNT=3", start, "Europe/Berlin"), "fire")
    jobs.create("workdays", Workdays(Daily("06:00"), "DE"), "fire")
    jobs.create("shifts", Shifts(7), "fire")
    jobs.create("twice", Daily("06:00"), "fire", max_runs=2)
    jobs.create("triggered", Daily("06:00"), "plain", payload="triggered", paused=True)
    Report.objects.create(customer="acme", schedule=Daily("06:00"))
    moved = Report.objects.create(customer="acme", schedule=Daily("06:00"))
    Report.objects.create(customer="acme", schedule=Once(april(17, 6)))

    with jobs.acting_as("ada", auth_method="session"):
        outbox.pause(queue="held")
        for name in (*DECLARED, "declared-task"):
            jobs.update(name, priority=42)
    hourly = Every(hours=1, start=april(17, 10))
    jobs.create("replacing", hourly, "fire", queue="held", overlap="replace", ends_at=april(17, 12))
    jobs.create("expiring", Once(april(17, 11)), "fire", queue="held", expires=2 * HOUR)
    jobs.create("expected", Once(april(17, 11)), "later", payload="expected", expect_within=2 * HOUR)
    jobs.create("thrice", Daily("06:00"), "fire", max_runs=3)
    until(sim, april(17, 11))
    moved.customer = "globex"
    moved.save()


def workflows(sim):
    outbox.resolve("answered early", {"by": "ada"})
    for topic, payload in [
        ("flow.sleep", "sleeper"),
        ("flow.wait", "no timeout"),
        ("flow.wait", "resolved unnoticed"),
        ("flow.wait", "resolved by the warehouse"),
        ("flow.wait.long", "in time"),
        ("flow.wait.long", "never"),
        ("flow.wait.short", "too late"),
        ("flow.wait.caught", "caught"),
        ("flow.steps", "sizes"),
        *(("flow.gather", name) for name in ("half done", "failed", "collected", "abandoned", "nested")),
    ]:
        outbox.publish(topic, payload)
    outbox.publish("flow.wait", "woken", tenant="initech")
    outbox.publish("flow.wait", "front", tenant="acme", ordering_key="line")
    outbox.publish_many("plain", ["line 1", "line 2"], tenant="acme", ordering_key="line")
    inherited = outbox.publish("flow.sleep", "begun under 0.1")
    outbox.publish("fanout", "order")
    outbox.publish("command")
    sim.advance(minutes=5)
    # Release 0.1.0 kept a step in its event's row alone.
    assert StepRow.objects.filter(event=inherited, name="before").delete()[0] == 1


def results_and_errors(sim):
    outbox.publish("echo", {"text": 'it\'s "ünïcode" \\ 100% ✓\n', "numbers": [1, 2.5, None, True]}, key="object")
    for key, value in {"none": None, "false": False, "empty": "", "text": "null"}.items():
        outbox.publish("echo", value, key=key)
    outbox.publish("large")
    outbox.publish_many("import", ["whole", "interrupted"])
    outbox.publish("command.failing")
    tasks.echo.enqueue([1, "two"])
    tasks.echo.enqueue(None)
    tasks.patient.enqueue("for the task")
    double.using(key="once", tenant="acme").enqueue(21)
    total.enqueue([[1, 11], [2, 14]])
    silent.enqueue()
    failing.enqueue()
    for name, arguments in ERRORS.items():
        outbox.publish("raise", [f"{PACKAGE}.{name}", *arguments])
        with suppress(KeyboardInterrupt):  # A simulation stores a TimedOut, and then passes it on.
            sim.drain()
    sim.advance(minutes=5)


def keys_and_notifications(name):
    for tenant in ("", "acme"):
        outbox.publish("plain", f"keyed by {name} for {tenant!r}", key=f"order of {name}", tenant=tenant)
        outbox.resolve(f"paid at {name}", [name, tenant], tenant=tenant)
    notifications.send("desk:ada", f"from {name}", key=f"welcome to {name}")
    notifications.send("inbox:ada", f"from {name}", tenant="acme")


def events_that_are_held(sim):
    outbox.publish_many("snooze", ["at once", "after a failure"])
    outbox.pause(topic="paused.*")
    outbox.pause(tenant="initech")
    outbox.pause(queue="mail", topic="plain", tenant="")
    with as_the_warehouse():
        outbox.pause(topic="echo")
    outbox.resolve("woken", "while paused", tenant="initech")
    outbox.publish("plain", "paused queue", queue="held")
    outbox.publish("paused.topic", "paused topic")
    outbox.publish("plain", "paused tenant", tenant="initech")
    outbox.publish("plain", "paused by all three", queue="mail")

    outbox.publish("plain", "expired", queue="held", expires=60)
    outbox.publish("plain", "expiring", queue="held", expires=april(17, 13))
    outbox.publish("plain", "not expiring", run_at=april(17, 13), expires=HOUR)
    outbox.publish("later", "begun before it expired", expires=60)
    outbox.publish_many("index", range(4))
    until(sim, april(17, 11, 30))

    outbox.publish_many("metered", [1, 2, 3])
    outbox.publish_many("shared.sms", ["acme 1", "acme 2"], tenant="acme")
    for payload in ("first call", "second call"):
        outbox.publish("plain", payload, debounce=Debounce("search", HOUR, max_wait=1.5 * HOUR))
        sim.advance(minutes=5)


def a_cooldown(sim, receiver):
    receiver.answers.append((429, {"Retry-After": "3600"}))
    for payload in ("refused", "held"):
        outbox.publish("hook", payload)
        sim.drain()
    assert len(receiver.requests) == 1


def alerts(sim):
    until(sim, april(17, 11, 50))
    outbox.publish("doomed", "raised, and not mailed")
    sim.drain()
    with (
        override_settings(ADMINS=["ops@example.com"]),
        mock.patch.object(EmailMessage, "send", side_effect=ConnectionRefusedError),
    ):
        call_command("runscheduler", "--once", "--only", "tick", verbosity=0)
    outbox.publish("doomed", "waiting for the interval")
    until(sim, april(17, 11, 59))
    outbox.publish("doomed", "only tallied")
    sim.drain()


def crashes(sim):
    def another_node():
        with testing.simulate(sim.now) as node:
            node.drain()

    def crash():
        connections.close_all()
        process = multiprocessing.get_context("fork").Process(target=another_node)
        process.start()
        process.join()
        assert process.exitcode == trouble.CRASHED

    unwanted = outbox.publish("crash", "asked to stop")
    crash()
    assert outbox.cancel(unwanted.id, running=True)

    outbox.publish_many("book", ["entry a1", "entry a2", "entry a3"], ordering_key="a")
    outbox.publish("book", "entry b1", ordering_key="b")
    member = outbox.publish("book", "entry b2", ordering_key="b")
    outbox.publish("book", "entry alone")
    crash()
    members = OutboxEvent.objects.filter(state="pending", lease_token__isnull=False)
    assert sorted(event.payload for event in members) == list(BATCH_MEMBERS)
    assert outbox.cancel(member.id, running=True)

    outbox.publish("flow.crash", "crashed")
    crash()


def what_no_worker_has_seen():
    outbox.resolve("resolved unnoticed", {"ok": True})
    with as_the_warehouse():
        outbox.resolve("resolved by the warehouse", "shipped")
    assert outbox.cancel(OutboxEvent.objects.get(payload="cancelled child").id)
    outbox.publish("book", "entry a4", ordering_key="a")
    outbox.publish("hook", "unseen")


def main():
    assert running_code() != str(CHECKOUT / PACKAGE), "The release must write this, not today's code."
    trouble.ongoing = True
    with endpoint() as receiver, testing.simulate(april(15, 12), raise_errors=False) as sim:
        jobs_of_every_kind(sim)
        workflows(sim)
        results_and_errors(sim)
        keys_and_notifications("shop")
        with as_the_warehouse():
            keys_and_notifications("warehouse")
        events_that_are_held(sim)
        a_cooldown(sim, receiver)
        alerts(sim)
        crashes(sim)
        sim.outage(STOPPED_AT - sim.now)
        what_no_worker_has_seen()
    assert OutboxEvent.objects.filter(topic="index", state="pending", batch_limit=2).count() == 4


if __name__ == "__main__":
    with mock.patch.object(socket, "gethostname", return_value="node-1"):
        main()
