import os
import threading

from django_durable_sched import outbox


@outbox.handler("crashes", batch=10, max_attempts=2, backoff=0)
def crashes(events):
    if any(event.payload == "poison" for event in events):
        os._exit(3)


@outbox.handler("hangs", batch=10, max_attempts=2, backoff=0, timeout=0.5)
def hangs(events):
    if any(event.payload == "poison" for event in events):
        threading.Event().wait(60)
