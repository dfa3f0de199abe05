"""The drain on the kinds of work that sites have. `BENCH_CASES` names some of the cases."""

import os
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from benchmarks import ours
from benchmarks.drain import drain
from django_durable_sched import outbox
from tests.support.proxy import Proxy

ROUND_TRIP = 0.02


def interleaved(n):
    return lambda: outbox.publish_calls(outbox.Call("noop.once" if i % 10 == 9 else "noop.now", i) for i in range(n))


@contextmanager
def far_away():
    """The nodes that are started in this block reach the database through a slow link."""
    url = urlsplit(sys.argv[1])
    with Proxy(url.port, delay=ROUND_TRIP / 2) as proxy:
        os.environ["BENCH_DATABASE_URL"] = sys.argv[1].replace(f":{url.port}/", f":{proxy.port}/")
        yield
    os.environ["BENCH_DATABASE_URL"] = sys.argv[1]


def at_most_once(n):
    drain(["noop.now", "noop.once"], n, "drain with a tenth at most once", publish=interleaved(n))


def far(n):
    with far_away():
        drain("noop", n, "drain at 20 ms")


def at_most_once_far(n):
    with far_away():
        drain(["noop.now", "noop.once"], n, "drain at 20 ms with a tenth at most once", publish=interleaved(n))


def one_key(n):
    n //= 5
    drain("noop", n, "drain of one key", publish=lambda: outbox.publish_many("noop", range(n), ordering_key="k"))


def one_key_in_batches(n):
    drain(
        "many",
        n,
        "drain of one key in batches",
        publish=lambda: outbox.publish_many("many", range(n), ordering_key="k"),
    )


def batches(n):
    drain("many", n, "drain in batches")


def failing(n):
    drain("fail", n // 2, "drain that all fail", state="pending")


CASES = [at_most_once, far, at_most_once_far, one_key, batches, one_key_in_batches, failing]

if __name__ == "__main__":
    n = ours.set_up(20_000)
    for case in CASES:
        if case.__name__ in os.environ.get("BENCH_CASES", case.__name__).split():
            ours.sql("TRUNCATE durable_sched_outboxevent, durable_sched_node CASCADE")
            case(n)
