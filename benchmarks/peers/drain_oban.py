"""Oban for Python: one process runs N no-op jobs, on uvloop, and keeps their history."""

import asyncio
from time import perf_counter

import uvloop
from oban import Oban, schema, worker

from benchmarks.common import analyze, arguments, count, report

LIMIT = 1000
DONE = "SELECT count(*) FROM oban_jobs WHERE state = 'completed'"
calls = 0


@worker(queue="default")
class Noop:
    async def process(self, job) -> None:
        global calls
        calls += 1


async def main() -> None:
    url, n = arguments(20_000)
    pool = await Oban.create_pool(url)
    await schema.install(pool)
    oban = Oban(pool=pool, queues={"default": LIMIT})
    await oban.enqueue_many([Noop.new({}) for _ in range(n)])
    analyze(url)

    start = perf_counter()
    async with oban:
        while calls < n and perf_counter() - start < 300:
            await asyncio.sleep(0.01)
        seconds = perf_counter() - start  # In its favour: the last acknowledgements are not waited for.
    await pool.close()
    report("oban", "drain", n, seconds, count(url, DONE))


if __name__ == "__main__":
    uvloop.run(main())
