"""A million events of one tenant are erased, while another tenant publishes one every 50 ms."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from benchmarks import ours
from benchmarks.latency import milliseconds
from django_durable_sched import outbox

GAP = 0.05


def fill(n):
    """Nine in ten have finished. The rest are due in a day, so that the node has nothing else to do."""
    for start in range(0, n, 50_000):
        outbox.publish_many("noop", range(start, min(start + 50_000, n)), tenant="gone", delay=86_400)
    ours.sql(
        "UPDATE durable_sched_outboxevent SET state = 'done', finished_at = now() "
        "WHERE tenant = 'gone' AND mod(id, 10) > 0"
    )
    ours.sql("VACUUM ANALYZE")


def publish_until(stop):
    count = 0
    while not count or not stop.wait(GAP):
        outbox.publish("stopwatch", time.time(), tenant="stays")
        count += 1
    connection.close()
    return count


def timing_transactions(seconds):
    """A wrapper for queries, which notes the time from each transaction's first statement to its commit."""

    def wrapper(execute, *arguments):
        if connection.in_atomic_block and not connection.run_on_commit:
            start = time.perf_counter()
            connection.on_commit(lambda: seconds.append(time.perf_counter() - start))
        return execute(*arguments)

    return wrapper


def main():
    n = ours.set_up(1_000_000)
    from django_durable_sched.tenants import _purge

    fill(n)
    stop, transactions = threading.Event(), []
    with ours.scheduler() as node, ThreadPoolExecutor(1) as pool:
        published = pool.submit(publish_until, stop)
        start = time.perf_counter()
        try:
            with connection.execute_wrapper(timing_transactions(transactions)):
                counts = _purge.purge("gone")
        finally:
            stop.set()
        seconds = time.perf_counter() - start
        waits = milliseconds(node, 0, published.result())
    left = dict(ours.sql("SELECT tenant, count(*) FROM durable_sched_outboxevent WHERE tenant > '' GROUP BY 1"))
    if counts["events"] < n or left != {"stays": len(waits)}:
        sys.exit(f"purge: erased {counts}, and left {left}")
    ours.emit(
        "purge",
        n=n,
        per_second=round(n / seconds, 1),
        longest_transaction_ms=round(1000 * max(transactions), 1),
        longest_wait_ms=round(max(waits), 1),
    )


if __name__ == "__main__":
    main()
