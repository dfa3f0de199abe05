"""Relay N events to librdkafka's mock cluster, which is a process on this machine, and read them back."""

import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import ours
from benchmarks.drain import drain
from django_durable_sched import outbox
from tests.support import kafka, wait_until

WARM_UP = 5000


def warm_up():
    """A new producer waits half a second for its id, once in a worker's life."""
    from django_durable_sched.models import OutboxEvent

    outbox.publish_many("kafka", ({"i": -1} for _ in range(WARM_UP)))
    wait_until(lambda: OutboxEvent.objects.filter(topic="kafka", state="done").count() == WARM_UP, 60, interval=0.1)
    OutboxEvent.objects.filter(topic="kafka").delete()


if __name__ == "__main__":
    n = ours.set_up(20_000)
    with tempfile.TemporaryDirectory() as directory, kafka.hosted(Path(directory, "log")) as (_, servers):
        os.environ["BENCH_KAFKA"] = servers
        drain("kafka", n, "drain to kafka", settle=warm_up)
        arrived = sorted(json.loads(message.value())["i"] for message in kafka.read(servers))
    if arrived != [-1] * WARM_UP + list(range(n)):
        sys.exit(f"drain to kafka: expected {WARM_UP + n} messages, found {len(arrived)}")
