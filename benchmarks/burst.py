"""Fire N jobs that are due at once, with 500 different rules and zones among them."""

import uuid
import zoneinfo
from datetime import timedelta

from django.db import connection
from django.utils import timezone

from benchmarks import ours
from django_durable_sched import jobs
from django_durable_sched.schedules import Cron, Daily, Monthly, Weekly


def zones():
    return sorted(zone for zone in zoneinfo.available_timezones() if zone.startswith(("Europe/", "America/")))[::2]


def rules():
    names = zones()
    for n in range(500):
        zone, hour, minute = names[n % len(names)], n % 24, n % 59
        at = f"{hour:02}:{minute:02}"
        kinds = [
            Cron(f"{minute} {hour} * * 1-5", zone),
            Daily(at, zone),
            Weekly("mon", at, zone),
            Monthly(15, at, zone),
        ]
        yield kinds[n % 4]


def main(work="fire", rules=rules):
    n = ours.set_up(20_000)
    from django_durable_sched.models import OutboxEvent
    from django_durable_sched.store import database
    from django_durable_sched.store.jobs import fires

    prefix, schedules = uuid.uuid4().hex[:6], list(rules())
    mine = jobs.find(prefix=prefix)

    def prepare():
        jobs.apply(jobs.Spec(f"{prefix}-{i}", schedules[i % 500], "noop", payload={"i": i}) for i in range(n))
        mine.update(next_fire_at=timezone.now().replace(microsecond=0) - timedelta(seconds=1))
        if connection.vendor == "postgresql":
            ours.sql("VACUUM durable_sched_job")  # the rows that making them due left behind

    with ours.scheduler("--only", "tick", workers=0) as node:
        seconds = ours.timed(node, prepare, lambda: fires.outlook(database(), [""]).due)
        events = OutboxEvent.objects.filter(job__in=mine.values("id"), state="pending")
        ours.emit_rate(work, n, seconds, node, events.count(), mine.filter(last_fired_at__isnull=False).count())
    # A later measure on this database must not find them waiting.
    events.update(state="done", finished_at=timezone.now())
    mine.update(status="paused")


if __name__ == "__main__":
    main()
