"""Tasks that wait."""

from django_durable_sched import outbox
from django_durable_sched.task_backend import task

from . import ours, tasks


@task
def total(key):
    event = outbox.current_event()
    event.sleep("pause", 3600)
    numbers = event.wait_for("numbers", key)
    return event.gather("sums", [ours.add.prepare(n, 1) for n in numbers])


@task
async def total_async(key):
    event = outbox.current_event()
    await event.asleep("pause", 3600)
    numbers = await event.await_for("numbers", key)
    return await event.agather("sums", [ours.add_async.prepare(n, 1) for n in numbers])


@tasks.task
def total_plain(key):
    return total.func(key)


@task(max_attempts=3)
def gather_a_failure():
    outbox.current_event().gather("children", [ours.fail.prepare("value")])


@task(max_attempts=3)
async def gather_a_failure_async():
    await outbox.current_event().agather("children", [ours.fail_async.prepare("value")])
