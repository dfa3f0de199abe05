from datetime import timedelta

from django_durable_sched.models import OutboxEvent
from django_durable_sched.store import database

# Longer than a test may take, so a fence that should not wait that long fails it by timing out.
FOR_EVER = 3600


def finish(*events, state="done", ago=timedelta(0)):
    rows = database().objects(OutboxEvent).filter(pk__in=[getattr(event, "pk", event) for event in events])
    assert rows.update(state=state, finished_at=database().now() - ago) == len(events)
