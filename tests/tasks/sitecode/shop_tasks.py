"""An app's `tasks` module, which nothing imports."""

import asyncio
import os

from django_durable_sched import outbox
from django_durable_sched.task_backend import task

arrived = []


@task(topic="meet")
async def meet(count):
    """Ends only once so many are running together."""
    arrived.append(outbox.current_event().id)
    while len(arrived) < count:
        await asyncio.sleep(0.01)
    return count


@task(max_attempts=1, own_process=True)
def crash():
    os._exit(9)


@task
async def linger():
    try:
        outbox.current_event().progress(1)
        await asyncio.Event().wait()
    finally:
        print("lingered")
