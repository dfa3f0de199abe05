import asyncio
import os
import threading

import sentry_sdk

from django_durable_sched import outbox

pair, waiting, everyone = threading.Barrier(2, timeout=30), [], asyncio.Event()


def mark(event):
    sentry_sdk.set_tag(f"of {event.id}", "yes")
    sentry_sdk.set_user({"id": event.id})
    sentry_sdk.add_breadcrumb(category="mark", message=str(event.id))


@outbox.handler("thread", max_attempts=1)
def on_a_thread(event):
    mark(event)
    pair.wait()
    raise ValueError(event.id)


@outbox.handler("loop", max_attempts=1)
async def on_the_loop(event):
    mark(event)
    waiting.append(event)
    if len(waiting) == 3:
        everyone.set()
    await asyncio.wait_for(everyone.wait(), 30)
    raise ValueError(event.id)


@outbox.handler("child", max_attempts=1, timeout=60, concurrency=1)
def in_a_child(event):
    mark(event)
    raise ValueError(event.id)


@outbox.handler("slow", max_attempts=1, timeout=0.5)
def slow(event):
    threading.Event().wait()


@outbox.handler("crash", max_attempts=1, timeout=60)
def crash(event):
    os._exit(3)
