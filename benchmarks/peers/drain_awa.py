"""awa (a Rust engine under Python handlers): one process runs N no-op jobs on its default storage."""

import asyncio
from dataclasses import dataclass
from time import perf_counter

import uvloop
from awa import AsyncClient

from benchmarks.common import analyze, arguments, report

WORKERS = 512


@dataclass
class Noop:
    n: int


async def main() -> None:
    url, n = arguments(20_000)
    client = AsyncClient(url, max_connections=20)
    await client.migrate()
    await client.install_queue_storage()
    seen: set[int] = set()
    all_ran = asyncio.Event()

    @client.task(Noop, queue="default")
    async def noop(job) -> None:
        seen.add(job.args.n)
        if len(seen) == n:
            all_ran.set()

    await client.enqueue_many_copy([Noop(i) for i in range(n)], queue="default")
    analyze(url)

    start = perf_counter()
    await client.start([("default", WORKERS)], poll_interval_ms=25)
    await asyncio.wait_for(all_ran.wait(), 300)
    seconds = perf_counter() - start  # In its favour: the last acknowledgements are not waited for.

    await client.shutdown()
    analyze(url)  # or the count below can take minutes
    left = sum(stat.available + stat.running + stat.retryable + stat.failed for stat in await client.queue_stats())
    report("awa", "drain", n, seconds, len(seen), n - left, package="awa-pg")


if __name__ == "__main__":
    uvloop.run(main())
