import multiprocessing
import os
import time

from django_durable_sched import outbox
from tests.testapp.models import Ledger


def square(n):
    return n * n


@outbox.handler("work", max_attempts=1)
def work(event):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        total = sum(pool.map(square, range(4)))
        pool.apply_async(time.sleep, [600])
    Ledger.objects.create(value=total, pid=os.getpid(), label=str(multiprocessing.get_start_method(True)))
