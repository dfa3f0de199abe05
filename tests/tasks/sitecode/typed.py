"""For mypy alone. In strict mode an ignore that is not needed is an error, so each one asserts an error of its kind."""

from typing import Any

from django.tasks import Task, TaskContext
from typing_extensions import assert_type

from django_durable_sched import jobs, outbox
from django_durable_sched.schedules import Daily
from django_durable_sched.task_backend import task


@task
def add(a: int, b: int = 0) -> int:
    return a + b


@task(max_attempts=8, retry_on=(KeyError,), limits=[outbox.Rate(10, per=1, by="tenant")], priority=1, topic="greet")
async def greet(name: str) -> str:
    return name


@task(takes_context=True, timeout=5)
def count(context: TaskContext[Any, Any], words: list[str]) -> float:
    return len(words)


def right() -> Task[[int, int], int]:
    assert_type(add.enqueue(1, b=2).wait_result(5), int)
    assert_type(add.using(tenant="acme", priority=1).get_result("id").wait_result(5), int)
    assert_type(count.enqueue(["a"]).wait_result(5), float)
    assert_type(greet.enqueue("ada").wait_result(5), str)
    assert_type(add.prepare(1), outbox.Call)
    jobs.create("sum", Daily("06:00"), "sum", overlap="skip")
    return add


async def right_in_async_code() -> None:
    assert_type(await (await greet.aenqueue("ada")).await_result(5), str)


def wrong() -> None:
    add.enqueue("1")  # type: ignore[arg-type]
    add.enqueue()  # type: ignore[call-arg]
    add.using(tenant="acme").prepare(1, c=2)  # type: ignore[call-arg]
    greet.prepare(1)  # type: ignore[arg-type]
    count.enqueue([1])  # type: ignore[list-item]
    add.using(tennant="acme")  # type: ignore[call-arg]
    task(max_atempts=2)  # type: ignore[call-overload]
    task(max_attempts="2")  # type: ignore[call-overload]
    jobs.create("sum", Daily("06:00"), "sum", overlap="skp")  # type: ignore[arg-type]
    jobs.scheduled(Daily("06:00"), overlap="skp")  # type: ignore[arg-type]
