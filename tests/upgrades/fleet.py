"""Two versions of the site `rolling` on one database, and the check that they lose and double nothing."""

import json
import re
from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise

from django_durable_sched import health, jobs
from django_durable_sched.models import OutboxEvent, ParkedNotification
from tests.support.waiting import wait_until

from . import ledger
from .releases import HERE

APP = f"{__package__}.rolling"
_ROUTINE = re.compile(r"'(flaky|ordered|hopeless)', attempt|Rescued \d+ event|database is locked")


class Version:
    """The site on one version of the package, which is in the directory `code`."""

    def __init__(self, site, code, expected):
        self.site, self.code, self._expected = site, str(code), expected

    def publish(self, batch, *queues):
        printed = json.loads(self.site.run(HERE / "rolling" / "web.py", batch, *queues).stdout)
        assert printed["code"] == self.code
        self._expected |= printed["expected"]

    def look(self):
        return json.loads(self.site.run(HERE / "rolling" / "look.py").stdout)

    def start_node(self, queues, *options):
        return self.site.start("runscheduler", "--threads", 2, "--queues", queues, *options)

    def stop(self, node):
        assert node.stop() == 0

    def did(self, prefix=""):
        return [entry.what for entry in ledger.entries() if entry.code == self.code and entry.what.startswith(prefix)]


class Released(Version):
    def stop(self, node):
        """A node outlives any error, so only its log shows that a part of it no longer fits the schema."""
        super().stop(node)
        assert [line for line in re.findall(r" (?:WARNING|ERROR) .*", node.output) if not _ROUTINE.search(line)] == []


def wait_to_lead(node):
    wait_until(lambda: getattr(health.check().leader, "pid", None) == node.pid, message=lambda: node.output)


def wait_for(expected):
    wait_until(lambda: expected.keys() <= {*ledger.noted()}, message=lambda: expected.keys() - {*ledger.noted()})


def wait_for_a_fire_of_each_job():
    """Of an occurrence from now on, so that the leader of this moment has fired it."""
    for job, after in [(job, job.next_fire_at) for job in jobs.find(status="active", topic="fire")]:
        wait_until(job.events.filter(scheduled_for__gte=after).exists)


def settle(expected):
    """Wait until the work is done and acknowledged, and stop the jobs that would go on making more."""
    wait_for(expected)
    for job in jobs.find(status="active"):
        jobs.pause(job.name)
    unfinished = OutboxEvent.objects.filter(state__in=["pending", "running"]).exclude(payload="next year")
    parked = ParkedNotification.objects.filter(state="parked")
    wait_until(lambda: not (unfinished.exists() or parked.exists()), message=lambda: (unfinished.all(), parked.all()))


def check(expected):
    entries = ledger.entries()
    assert Counter(entry.what for entry in entries) == Counter([*expected, *_occurrences()])
    for entry in entries:
        details = dict(expected.get(entry.what, {}))
        if "not_before" in details:
            assert datetime.fromisoformat(entry.at) >= datetime.fromisoformat(details.pop("not_before"))
        assert details.items() <= vars(entry).items()

    for group in ("line of acme", "line of globex", "limited"):
        marks = [entry.what for entry in entries if getattr(entry, "group", None) == group]
        assert marks[::2] == [f"{label} began" for label in marks[1::2]], f"two of {group} ran at once"
    for line in ("line of acme", "line of globex", " notification "):
        ran, published = ([what for what in order if line in what] for order in (ledger.noted(), expected))
        assert [what for what in ran if "began" not in what] == [what for what in published if "began" not in what]

    assert set(OutboxEvent.objects.filter(payload="next year").values_list("state", "attempts")) == {("pending", 0)}
    flaky = OutboxEvent.objects.filter(topic="flaky")
    assert {(event.state, event.attempts, len(event.errors)) for event in flaky} == {("done", 3, 2)}


def _occurrences():
    """The labels of the jobs that fire each second: one for each from the first to the last, with no gap."""
    for job in jobs.find(status="paused", topic="fire"):
        times = sorted(job.events.values_list("scheduled_for", flat=True))
        assert times[0] == job.schedule.next_after(job.created_at)
        assert all(later - earlier == timedelta(seconds=1) for earlier, later in pairwise(times)), times
        yield from (f"{job.name} {job.schedule.period(moment)}" for moment in times)
