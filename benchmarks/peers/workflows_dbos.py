"""DBOS: 8 threads call N workflows of three no-op steps. That is faster than giving them to one of its queues."""

from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from dbos import DBOS

from benchmarks.common import analyze, arguments, count, report

url, n = arguments(1000)
DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "WARNING", "enable_otlp": False})


@DBOS.step()
def step(number: int) -> int:
    return number


@DBOS.workflow()
def workflow(_: int) -> None:
    for number in range(3):
        step(number)


def main() -> None:
    DBOS.launch()
    analyze(url)
    start = perf_counter()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(workflow, range(n)))
    seconds = perf_counter() - start
    DBOS.destroy()

    done = count(url, "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'")
    report("dbos", "three steps", n, seconds, done, count(url, "SELECT count(*) / 3 FROM dbos.operation_outputs"))


if __name__ == "__main__":
    main()
