"""The bodies as Celery's tasks."""

import os

import django
from celery import Celery

django.setup()

from benchmarks.real.site import tasks  # noqa: E402

app = Celery("work", broker=os.environ["BENCH_REDIS_URL"])
app.conf.db_reuse_max = app.conf.CELERY_DB_REUSE_MAX = 1_000_000  # or it reconnects for every task


def declare(body):
    time_limit = tasks.TIME_LIMIT if body in tasks.LIMITED else None
    return app.task(body, time_limit=time_limit, acks_late=body not in tasks.AT_MOST_ONCE)


SEND = {body.__name__: declare(body).delay for body in tasks.ALL}
