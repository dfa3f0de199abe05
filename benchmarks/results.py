"""How long after a handler's return a process that waits for its result has it."""

import time
from statistics import median, quantiles

from benchmarks import ours
from django_durable_sched import outbox

if __name__ == "__main__":
    n = ours.set_up(50)
    from django_durable_sched.outbox import results

    with ours.scheduler():
        late = []
        for _ in range(n):
            returned_at = results.wait(outbox.publish("clock", 0.1).id, 30)
            late.append((time.time() - returned_at) * 1000)
    ours.emit("result", median_ms=round(median(late), 2), p99_ms=round(quantiles(late, n=100)[-1], 2))
