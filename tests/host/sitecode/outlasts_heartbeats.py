import time

from django_durable_sched import outbox
from django_durable_sched.models import OutboxEvent


@outbox.handler("slow", atomic=True)
def slow(event):
    OutboxEvent.objects.count()  # takes the transaction's snapshot
    event.progress(1)
    time.sleep(1)  # three heartbeats
