"""`migrate` on a million events of the last release, while that release's own publishers and node keep working."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import django
from django.core.management import call_command

from benchmarks import common, ours
from tests.support.process import Process
from tests.support.waiting import wait_until
from tests.upgrades.releases import CHECKOUT, RELEASES

EVENTS = "durable_sched_outboxevent"
WEB = "benchmarks.released.web"
#: One publisher for each.
ORDERING_KEYS = ("", "", "line")


class Released:
    """Runs modules on the last release's package, which `python -m` finds first in the working directory."""

    def __init__(self, directory):
        self.directory, self.package = Path(directory), RELEASES[-1].install(directory)
        self._options = {"cwd": directory, "env": os.environ | {"PYTHONPATH": str(CHECKOUT)}}

    def run(self, *arguments):
        subprocess.run([sys.executable, "-m", *arguments], check=True, **self._options)

    def start(self, name, *arguments):
        return Process([sys.executable, "-m", *arguments], self.directory / f"{name}.log", **self._options)


def fill(released, n):
    """Nine in ten have finished. The rest are due in a day."""
    released.run("django", "migrate", "--verbosity", "0")
    released.run(WEB, "fill", str(n))
    ours.sql(f"UPDATE {EVENTS} SET state = 'done', attempts = 1, finished_at = now() WHERE mod(id, 10) > 0")
    ours.sql("VACUUM ANALYZE")
    ours.sql("CHECKPOINT")


def done():
    return ours.sql(f"SELECT count(*) FROM {EVENTS} WHERE tenant = 'live' AND state = 'done'")[0][0]


def wait_for_done(count, node):
    wait_until(lambda: done() >= count, 300, interval=0.5, message=lambda: node.output)


def migrations():
    return ours.sql("SELECT count(*) FROM django_migrations")[0][0]


def publishes_of(publisher):
    """When each began and ended. A publish that failed has ended its process."""
    if publisher.stop() != 0:
        sys.exit(f"upgrade: a publisher failed:\n{publisher.output}")
    return json.loads(publisher.output.splitlines()[-1])


def longest_ms(publishes):
    return round(1000 * max(ended - began for began, ended in publishes), 1)


def main():
    url, n = common.arguments(1_000_000)
    os.environ.update(BENCH_DATABASE_URL=url, DJANGO_SETTINGS_MODULE="benchmarks.released.settings")
    django.setup()
    with ExitStack() as stack:
        released = Released(stack.enter_context(tempfile.TemporaryDirectory()))
        fill(released, n)
        node = stack.enter_context(released.start("node", "django", "runscheduler")).wait_for_output("now leads")
        publishers = [
            stack.enter_context(released.start(number, WEB, "publish", key)).wait_for_output(str(released.package))
            for number, key in enumerate(ORDERING_KEYS)
        ]
        wait_for_done(1000, node)

        before, start = migrations(), time.time()
        call_command("migrate", verbosity=0)
        end = time.time()

        wait_for_done(done() + 1000, node)
        publishes = [each for publisher in publishers for each in publishes_of(publisher)]
        wait_for_done(len(publishes), node)
        if node.stop() != 0 or " ERROR " in node.output or migrations() == before:
            sys.exit(f"upgrade: {migrations() - before} migrations ran, and the node said:\n{node.output}")
    ours.emit(
        "upgrade",
        n=n,
        seconds=round(end - start, 2),
        publishes_meanwhile=sum(start <= ended <= end for _, ended in publishes),
        longest_wait_ms=longest_ms(each for each in publishes if each[1] >= start),
        longest_wait_before_ms=longest_ms(each for each in publishes if each[1] < start),
    )


if __name__ == "__main__":
    main()
