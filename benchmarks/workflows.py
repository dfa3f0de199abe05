"""Workflows. Each case but the last is timed from its `publish`. `BENCH_CASES` names some."""

import os
from statistics import median
from time import perf_counter

from benchmarks import idle, ours
from benchmarks.drain import drain
from django_durable_sched import outbox
from tests.support.waiting import wait_until

SLEEPERS = 100_000


def seconds_for(topic, payload, result):
    from django_durable_sched.outbox import results

    start = perf_counter()
    assert results.wait(outbox.publish(topic, payload).id, 600) == result
    return perf_counter() - start


def gather(n):
    with ours.scheduler("--only", "worker") as node:
        ours.emit_rate("drain by a gather", 10_000, seconds_for("flow.gather", 10_000, 10_000), node, 10_000)


def three_steps(n):
    from django_durable_sched.models import StepRow

    n, before = n // 5, StepRow.objects.count()
    with ours.scheduler("--only", "worker") as node:
        start = perf_counter()
        outbox.publish_many("flow.steps", [3] * n)
        for state in ("pending", "running", "pending"):
            wait_until(lambda state=state: not outbox.find(state=state).exists(), 600, interval=0.05)
        seconds, done = perf_counter() - start, outbox.find(topic="flow.steps", state="done").count()
        ours.emit_rate("three steps", n, seconds, node, done, (StepRow.objects.count() - before) / 3)


def many_steps(n):
    with ours.scheduler("--only", "worker"):
        times = [[seconds_for("flow.steps", count, count) for count in (100, 1000)] for _ in range(5)]
    few, many = map(median, zip(*times, strict=True))
    ours.emit("many steps", seconds_for_100=round(few, 4), seconds_for_1000=round(many, 4))


def wake_ups(n):
    from django_durable_sched.outbox import results

    with ours.scheduler("--only", "worker"):
        took = {count: results.wait(outbox.publish("flow.wakes", count).id, 600) for count in (100, 1000, 10_000)}
    ours.emit("wake-ups", **{f"ms_after_{count}": round(seconds * 1000, 1) for count, seconds in took.items()})


def sleepers(n):
    """One real sleeper is copied. Half of the copies have the topic that is drained."""
    from django_durable_sched.models import StepRow

    idle.measure("idle before sleepers", 10)
    drain("noop", n, "drain before sleepers")
    with ours.scheduler("--only", "worker"):
        event = outbox.publish("flow.sleep")
        wait_until(lambda: event.refresh_from_db() or event.reason)
    ours.sql(
        "WITH copies AS (INSERT INTO durable_sched_outboxevent (uid, topic, payload, queue, reason, begun, run_at,"
        " created_at) SELECT gen_random_uuid(), CASE WHEN mod(i, 2) = 0 THEN topic ELSE 'noop' END, payload, queue,"
        " reason, begun, run_at + i * interval '1 s', created_at FROM durable_sched_outboxevent,"
        " generate_series(2, %s::int) i WHERE id = %s RETURNING id, run_at)"
        " INSERT INTO durable_sched_steprow (event_id, name, kind, state, tenant, key, until, created_at)"
        " SELECT id, 'nap', 'sleep', 'waiting', '', '', run_at, now() FROM copies",
        SLEEPERS,
        event.id,
    )
    assert StepRow.objects.filter(name="nap").count() == SLEEPERS
    ours.sql("VACUUM ANALYZE")
    drain("noop", n, "drain beside sleepers")
    idle.measure("idle beside sleepers", 10)


if __name__ == "__main__":
    n = ours.set_up(20_000)
    for case in (gather, three_steps, many_steps, wake_ups, sleepers):
        if case.__name__ in os.environ.get("BENCH_CASES", case.__name__).split():
            case(n)
