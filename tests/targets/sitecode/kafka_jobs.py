import os
import signal
from pathlib import Path

from django.conf import settings

from django_durable_sched import outbox, targets
from django_durable_sched.targets import _kafka_producer

_kafka_producer._RETRY_AFTER = 0.1
send = targets.kafka({"bootstrap.servers": settings.KAFKA, "delivery.timeout.ms": 1000}, topic="orders")


@outbox.handler("order.*", batch=20, backoff=0.1)
def relay(events):
    """For each file that names a payload, the worker dies once: after Kafka has the batch, and before it is done."""
    send(events)
    for event in events:
        if (mark := Path(f"die-at-{event.payload}")).exists():
            mark.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
