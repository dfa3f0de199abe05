"""The bodies as Dramatiq's actors.

It has no way to run one at most once. Its time limit is an exception thrown into a thread, which cannot stop a blocked
call, so it is no peer for those bodies either.
"""

import os

import django
import dramatiq
from dramatiq.brokers.redis import RedisBroker

django.setup()

from benchmarks.real.site import tasks  # noqa: E402

dramatiq.set_broker(RedisBroker(url=os.environ["BENCH_REDIS_URL"]))
SEND = {body.__name__: dramatiq.actor(body).send for body in (tasks.orm, tasks.wait, tasks.cpu)}
