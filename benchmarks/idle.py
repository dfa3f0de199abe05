"""What a node with nothing to do costs over N seconds."""

import time

from benchmarks import ours


def usage(node):
    return sum(sum(process.cpu_times()[:2]) for process in ours.processes(node)), node.output.count("statement\n")


def measure(work, seconds):
    with ours.scheduler(BENCH_COUNT_STATEMENTS="1") as node:
        time.sleep(2)
        before = usage(node)
        time.sleep(seconds)
        cpu, statements = (after - start for after, start in zip(usage(node), before, strict=True))
    ours.emit(work, cpu_percent=round(100 * cpu / seconds, 2), statements=round(statements / seconds, 2))


if __name__ == "__main__":
    measure("idle", ours.set_up(30))
