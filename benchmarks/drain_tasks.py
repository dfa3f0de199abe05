"""Run N tasks that only return a value, in one worker process: with our decorator, and with Django's."""

import os
from functools import partial

from django.db import transaction

from benchmarks import ours
from benchmarks.drain import drain


def enqueue(task, n):
    with transaction.atomic():
        for i in range(n):
            task.enqueue(i)


def main():
    # Only here: a worker that has an async handler claims for its event loop too, at a cost to the other measures.
    os.environ["BENCH_TASKS"] = "1"
    n = ours.set_up(20_000)

    from benchmarks.site import tasks

    for work, task in {"tasks": tasks.ours, "async tasks": tasks.ours_async, "plain tasks": tasks.plain}.items():
        drain(f"sched.task.default:{task.module_path}", n, f"drain {work}", publish=partial(enqueue, task, n))


if __name__ == "__main__":
    main()
