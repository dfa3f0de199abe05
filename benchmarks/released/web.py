"""`fill N` stores N events that are not yet due. `publish KEY` goes on until SIGTERM, and prints how long each took."""

import json
import signal
import sys
import threading
import time
from datetime import timedelta

import django
from django.db import transaction
from django.utils import timezone

import django_durable_sched
from django_durable_sched import outbox

GAP = 0.005


def fill(n):
    tomorrow = timezone.now() + timedelta(days=1)
    for start in range(0, n, 10_000):
        payloads = ({"i": i} for i in range(start, min(start + 10_000, n)))
        outbox.publish_many("noop", payloads, tenant=f"tenant-{start // 10_000}", run_at=tomorrow)


def publish(ordering_key):
    stop, publishes = threading.Event(), []
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    print("publishing with", django_durable_sched.__path__[0], flush=True)
    while not stop.wait(GAP):
        start = time.time()
        with transaction.atomic():
            outbox.publish("noop", len(publishes), tenant="live", ordering_key=ordering_key)
        publishes.append((start, time.time()))
    print(json.dumps(publishes))


if __name__ == "__main__":
    django.setup()
    command, argument = sys.argv[1:]
    if command == "fill":
        fill(int(argument))
    else:
        publish(argument)
