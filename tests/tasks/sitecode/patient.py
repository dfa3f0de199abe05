"""An app's `tasks` module, whose task waits for longer than its timeout."""

import time

from django_durable_sched import outbox
from django_durable_sched.task_backend import task


@task(topic="patient", timeout=3)
def patient(overruns):
    event = outbox.current_event()
    event.sleep("pause", 3.5)
    if overruns:
        time.sleep(600)
    return event.wait_for("answer", "question")
