"""What a web process does. `web.py NAME QUEUE...` publishes work to the queues in turn, and prints what must follow."""

import json
import sys
from datetime import timedelta
from itertools import cycle

from django.db import transaction
from django.utils import timezone

from django_durable_sched import jobs, notifications, outbox
from django_durable_sched.schedules import Daily, Every, Once
from tests.upgrades.ledger import running_code
from tests.upgrades.rolling import tasks

TENANTS = ("", "acme", "globex")


class Batch:
    def __init__(self, name, queues):
        self.name, self._queues = name, cycle(queues)
        #: What the ledger must come to hold, once each, with the details that it must have.
        self.expected = {}

    def label(self, what, **details):
        self.expected[f"{self.name} {what}"] = details
        return f"{self.name} {what}"

    def publish(self, topic, label, **options):
        return outbox.publish(topic, label, queue=next(self._queues), **options)

    def events(self):
        for tenant in TENANTS:
            for topic in ("plain", "atomic", "async", "flaky", "fanout"):
                self.publish(topic, self.label(f"{topic} for {tenant}", tenant=tenant), tenant=tenant)
            self.label(f"flaky for {tenant} step")
        outbox.publish_many("plain", [self.label(f"many {n}") for n in range(40)])
        self.publish("plain", self.label("urgent"), priority=5)
        self.publish("hopeless", self.label("hopeless"))
        run_at = timezone.now() + timedelta(seconds=1)
        self.publish("plain", self.label("soon", not_before=run_at.isoformat()), run_at=run_at)

    def events_that_must_not_run(self):
        self.publish("plain", "next year", run_at=timezone.now() + timedelta(days=365))
        with transaction.atomic():
            outbox.cancel(self.publish("plain", "cancelled").id)
        with transaction.atomic():
            self.publish("plain", "rolled back")
            transaction.set_rollback(True)

    def keys(self):
        """Every batch uses these same keys, and together they make one event and one notification."""
        outbox.publish("plain", "keyed event", key="once")
        notifications.send("desk:keyed", "keyed notification", key="once")
        self.expected |= {"keyed event": {}, "keyed notification": {}}

    def one_at_a_time(self):
        for tenant in TENANTS[1:]:
            for n in range(4):
                self.label(f"line of {tenant} {n} began")
                self.publish(
                    "ordered", self.label(f"line of {tenant} {n}"), tenant=tenant, ordering_key="a", priority=n
                )
        for n in range(4):
            self.label(f"limited {n} began")
            self.publish("limited", self.label(f"limited {n}"))

    def jobs(self):
        moment = timezone.now().replace(microsecond=0)
        once = jobs.create(f"{self.name} once", Once(moment), "fire", queue=next(self._queues))
        self.label(f"once {once.schedule.period(moment)}")
        # It is paused, so only the backfill and the trigger run it.
        end = moment - timedelta(days=1)
        daily = Daily(end.time(), "UTC")
        job = jobs.create(f"{self.name} past", daily, "fire", queue=next(self._queues), paused=True)
        jobs.backfill(job.name, end - timedelta(hours=1), end + timedelta(hours=1))
        self.label(f"past {daily.period(end)}")
        jobs.trigger(job.name)
        self.label("past ")
        jobs.delete(job.name)
        jobs.create(f"{self.name} often", Every(seconds=1), "fire", queue=next(self._queues), missed="all")

    def tasks(self):
        for n in range(2):
            tasks.echo.using(queue_name=next(self._queues)).enqueue(self.label(f"task {n}"))

    def notifications(self):
        for n in range(3):
            notifications.send("desk:ada", self.label(f"notification {n}"))


if __name__ == "__main__":
    batch = Batch(sys.argv[1], sys.argv[2:])
    batch.events()
    batch.events_that_must_not_run()
    batch.keys()
    batch.one_at_a_time()
    batch.jobs()
    batch.tasks()
    batch.notifications()
    print(json.dumps({"code": running_code(), "expected": batch.expected}))
