import time

from django_durable_sched import outbox
from tests.support.gate import Gate


@outbox.handler("dies", max_attempts=1)
def dies(event):
    raise ValueError(event.payload)


@outbox.handler("work")
def work(event):
    Gate("work").pass_through()


@outbox.handler("slow", timeout=1, max_attempts=1, keep_output=True)
def slow(event):
    try:
        print("began")
        time.sleep(120)
    finally:
        print("cleared up")


@outbox.handler("sched.alert.*")
def hear(event):
    pass
