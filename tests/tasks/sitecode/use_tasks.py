"""What a web process does, beside a worker."""

import asyncio
import sys

from django_durable_sched import outbox
from django_durable_sched.models import OutboxEvent
from tests.support import wait_until

assert "siteapp.tasks" not in sys.modules
from siteapp import tasks  # noqa: E402


def failure(result):
    try:
        result.wait_result(60)
    except outbox.EventFailed as error:
        return error.state, result.attempts


async def meet(count):
    results = [await tasks.meet.aenqueue(count) for _ in range(count)]
    return [await result.await_result(60) for result in results]


crashing, lingering = tasks.crash.enqueue(), tasks.linger.enqueue()
assert asyncio.run(meet(3)) == [3, 3, 3]
wait_until(lambda: OutboxEvent.objects.get(id=lingering.event_id).progress)
assert outbox.cancel(lingering.event_id, running=True)
assert failure(lingering)[0] == "cancelled"
assert failure(crashing) == ("dead", 1)
