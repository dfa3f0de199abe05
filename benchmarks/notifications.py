"""How long a message to someone present takes, with none and with N parked for the absent; and the sweep's memory.

The deliverer runs in this process, woken through PostgreSQL as in a worker. Each line gives the time from before `send`
to the route's call.
"""

import json
import statistics
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from queue import SimpleQueue
from typing import Any

from .common import analyze, arguments, count, setup_django

SAMPLES = 100
UNANSWERED = "SELECT count(*) FROM durable_sched_parkednotification WHERE state = 'parked' AND declines = 0"


def main() -> None:
    url, n = arguments(100_000)
    setup_django(url, ["django_durable_sched"], USE_TZ=True)
    arrivals = register_route()
    with workers():
        show("latency, nothing parked", 0, **latency(arrivals))
    for parked in (n // 10, n):
        park_up_to(parked)
        analyze(url)
        show(f"sweep of {parked:,}", parked, **sweep_cost())
    with workers():
        figures = latency(arrivals)
        show("latency, while the absent are offered theirs", n, **figures, not_yet_offered=count(url, UNANSWERED))
    put_all_off()
    with workers():
        show("latency, while the absent wait for a retry", n, **latency(arrivals))


def register_route() -> "SimpleQueue[float]":
    from django_durable_sched import notifications

    arrivals: SimpleQueue[float] = SimpleQueue()

    @notifications.route("chat", exists=lambda ids: ids)
    def push(notification: Any) -> notifications.Offer:
        if notification.recipient != "chat:present":
            return notifications.Offer.ABSENT
        arrivals.put(time.perf_counter())
        return notifications.Offer.DELIVERED

    return arrivals


@contextmanager
def workers() -> Iterator[None]:
    from django_durable_sched.engine.delivery.loop import Deliverer
    from django_durable_sched.engine.processes.listener import Listener
    from django_durable_sched.store import database

    deliverer = Deliverer(database(), threads=8)
    listener = Listener(database(), database().server, lambda what: deliverer.wake())
    deliverer.start()
    listener.start()
    try:
        yield
    finally:
        listener.stop()
        deliverer.stop()
        deliverer.join()


def latency(arrivals: "SimpleQueue[float]") -> dict[str, float]:
    from django_durable_sched import notifications

    seconds = []
    for _ in range(SAMPLES + 1):
        started = time.perf_counter()
        notifications.send("chat:present", "Hello")
        seconds.append(arrivals.get(timeout=60) - started)
        time.sleep(0.02)
    cuts = statistics.quantiles(seconds[1:], n=20)  # the first waits for connections to open
    return {"median_ms": round(cuts[9] * 1000, 2), "p95_ms": round(cuts[18] * 1000, 2)}


def park_up_to(n: int) -> None:
    from django.db import transaction

    from django_durable_sched import notifications
    from django_durable_sched.models import ParkedNotification

    with transaction.atomic():
        for number in range(ParkedNotification.objects.filter(state="parked").count(), n):
            notifications.send(f"chat:{number}", "Your order is waiting")


def put_all_off() -> None:
    from django_durable_sched.models import ParkedNotification

    ParkedNotification.objects.filter(state="parked").update(offer_at="2999-01-01T00:00Z", urgent=False)


def sweep_cost() -> dict[str, float]:
    """A sweep at a start, which has to make every recipient due."""
    from django_durable_sched.notifications._sweep import sweep
    from django_durable_sched.store import database

    def run() -> float:
        put_all_off()
        started = time.perf_counter()
        for _ in sweep(database(), nullcontext, starting=True):
            pass
        return time.perf_counter() - started

    seconds = run()
    tracemalloc.start()  # in a run of its own, because tracing is slow
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": round(seconds, 3), "peak_kib": peak // 1024}


def show(work: str, parked: int, **figures: float) -> None:
    print(json.dumps({"name": "django-durable-sched", "work": f"notifications: {work}", "n": parked, **figures}))


if __name__ == "__main__":
    main()
