"""The site's life under the release: it leaves something of every kind. `python -m tests.upgrades` runs this."""

import multiprocessing
import socket
from datetime import timedelta
from unittest import mock

from django.core.management import call_command
from django.db import connections

from django_durable_sched import jobs, notifications, outbox, signals, testing
from django_durable_sched.models import Job
from django_durable_sched.schedules import Cron, Daily, Every, Monthly, Once, Weekly
from tests.upgrades.ledger import running_code
from tests.upgrades.releases import CHECKOUT, PACKAGE
from tests.upgrades.v0_1_0 import STOPPED_AT, march, tasks, trouble
from tests.upgrades.v0_1_0.jobs import DECLARED, fire

BEGAN_AT = march(3) - timedelta(days=30)


def in_another_process(function):
    connections.close_all()
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    process.join()
    return process.exitcode


def an_earlier_deploy():
    jobs.scheduled(Daily("05:00"), name="retired", topic="retired")(fire)
    with testing.simulate(BEGAN_AT):
        jobs.update("retired", priority=7)


def history_that_is_pruned(sim):
    jobs.pause("declared-paused")
    jobs.create("daily", Daily("06:00", "Europe/Berlin"), "fire")
    sim.advance(days=2)
    sim.outage(march(1) - sim.now)
    sim.advance(march(3) - sim.now)


def jobs_of_every_kind(sim):
    jobs.create("cron", Cron("30 7 * * mon-fri", "America/New_York"), "fire")
    jobs.create("every", Every(hours=12, start=march(3, 6)), "fire", missed="all", overlap="queue", jitter=60)
    jobs.create("fortnightly", Every(days=14, start=march(3, 6)), "fire")
    jobs.create("once-done", Once(march(3, 6)), "fire")
    jobs.create("once-ahead", Once(march(5, 6)), "fire")
    jobs.create("weekly", Weekly("mon", "07:00", next_week=True), "fire")
    jobs.create("monthly", Monthly(3, "08:00"), "fire", tenant="acme", project="books", queue="mail", priority=3)
    jobs.create("deleted", Daily("06:00"), "fire")
    jobs.create("paused", Daily("06:00"), "fire", paused=True)
    jobs.create("missed", Weekly("mon", "00:30"), "fire", catch_up=60)
    jobs.create("skipping", Every(hours=6), "later", payload="fire", overlap="skip", ends_at=march(3, 12))
    jobs.create("elsewhere", Daily("06:00"), "fire", app="warehouse")
    jobs.create("unreadable", Daily("06:00"), "fire")
    # As when a zone is dropped from the time zone database.
    rule = Daily("06:00").to_dict() | {"timezone": "Atlantis/Capital"}
    Job.objects.filter(name="unreadable").update(schedule_data=rule)
    sim.outage(hours=1)
    sim.advance(hours=17)

    with jobs.acting_as("ada", auth_method="session"):
        for name, (_, options) in DECLARED.items():
            jobs.update(name, tenant=options.get("tenant", ""), priority=42)
        jobs.update("declared-weekly", schedule=Weekly("wed", "10:00"))
        jobs.update("weekly", schedule=Weekly("fri", "07:00"))  # Monday's fire has used next week's period.
        jobs.update("monthly", tenant="acme", schedule=Monthly(20, "08:00"))
        jobs.delete("deleted")
        jobs.trigger("paused")


def events_that_ended_or_wait_to_retry(sim):
    outbox.publish("plain", "keyed", key="order-1", tenant="acme")
    outbox.publish("plain", {"text": 'it\'s "ünïcode" \\ 100% ✓\n', "numbers": [1, 2.5, None, True]}, project="books")
    outbox.cancel(outbox.publish("plain", "cancelled").id)
    outbox.publish("fragile", "dead")
    outbox.publish("abort", "aborted")
    outbox.publish("checkout")
    outbox.publish("fanout", "order", tenant="acme", ordering_key="order-1")
    outbox.publish("command.failing")
    outbox.publish("task.add", {"args": [5, 6]})
    for name in ("WebhookFailed", "_AskedToWait"):
        outbox.publish("raise", f"{PACKAGE}.targets._webhook.{name}")
    outbox.publish("raise", f"{PACKAGE}.exceptions.InvalidInput")

    outbox.publish("later", "line 1", ordering_key="line", tenant="acme")
    outbox.publish("plain", "line 2", ordering_key="line", tenant="acme", priority=9)
    outbox.publish("plain", "line 3", ordering_key="line", tenant="acme", queue="mail")

    tasks.add.enqueue(1, b=2)
    tasks.fragile.enqueue()
    tasks.withdrawn.enqueue()
    with mock.patch.object(tasks, "withdrawn", None):
        sim.advance(minutes=30)


def notifications_in_every_state(sim):
    notifications.send("desk:present", "delivered", key="welcome")
    notifications.send("desk:gone", "dropped")
    notifications.send("desk:busy", "first", display_text="First!", origin="shop", meta={"order": 1})
    notifications.send("desk:busy", "second")
    notifications.send("inbox:ada", "to be pulled")
    sim.advance(minutes=30)


def crashes(sim):
    def another_node():
        with testing.simulate(sim.now) as node:
            node.drain()

    def crash():
        assert in_another_process(another_node) == trouble.CRASHED
        sim.outage(minutes=1)

    def rescue():
        call_command("runscheduler", "--once", "--only", "tick", verbosity=0)

    outbox.publish("crash.once", "dead")
    crash()
    rescue()
    # A worker takes the most urgent first, so each crash is the newest event's.
    tasks.fatal.enqueue()
    for _ in range(2):  # It is blamed only when it crashes alone.
        crash()
        rescue()
    outbox.publish("crash", "alone", priority=1)
    crash()
    rescue()
    outbox.publish("crash", "leased 1", priority=2, ordering_key="leased")
    outbox.publish("plain", "leased 2", priority=3, ordering_key="leased")
    crash()


def work_that_no_worker_has_seen():
    outbox.publish("plain", "ready")
    outbox.publish("plain", "tomorrow", run_at=march(4, 12))
    outbox.publish("plain", "line 4", ordering_key="line", tenant="acme")
    outbox.publish("plain", "another tenant's line", ordering_key="line", tenant="globex")
    outbox.publish("sched.notify", {"recipient": "desk:away", "text": "by event"}, tenant="acme")
    tasks.add.enqueue(3, b=4)
    tasks.add.using(run_after=march(4, 12), priority=5).enqueue(7, b=8)
    notifications.send("desk:new", "not yet offered")
    signals.notification_parked.send(None, recipient="desk:twin", text="held in memory")


def main():
    assert running_code() != str(CHECKOUT / PACKAGE), "The release must write this, not today's code."
    trouble.ongoing = True
    assert in_another_process(an_earlier_deploy) == 0
    with testing.simulate(BEGAN_AT, raise_errors=False) as sim:
        history_that_is_pruned(sim)
        jobs_of_every_kind(sim)
        events_that_ended_or_wait_to_retry(sim)
        notifications_in_every_state(sim)
        crashes(sim)
        sim.outage(STOPPED_AT - sim.now)
        work_that_no_worker_has_seen()


if __name__ == "__main__":
    with mock.patch.object(socket, "gethostname", return_value="node-1"):
        main()
