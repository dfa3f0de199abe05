"""The figures of `sched status`."""

import pytest

from django_durable_sched import outbox
from django_durable_sched.store import database
from django_durable_sched.store.queue import endings
from tests.support.engine import claim


def table(printed, header):
    [found] = [part for part in printed.split("\n\n") if part.startswith(header)]
    return [" ".join(line.split()) for line in found.splitlines()[1:]]


@pytest.fixture
def ran(sched, lenient_sim):
    """`ran(topic, wait, seconds)` finishes one event for each run time, after they have all waited."""

    def run(topic, wait, seconds, **options):
        outbox.publish_many(topic, seconds, **options)
        lenient_sim.outage(seconds=wait)
        endings.acknowledge(database(), claim(database(), most=len(seconds)), seconds=seconds)

    outbox.handler("work.*")(print)
    lenient_sim.advance()
    return run


def test_the_hour_and_the_day_have_their_counts_and_means(sched, lenient_sim, ran):
    assert table(sched("status"), "IN THE LAST") == ["hour 0 0 0 0 - -", "day 0 0 0 0 - -"]
    ran("work.slow", 90, [9.99], tenant="acme")
    lenient_sim.outage(hours=2)
    ran("work.quick", 2, [0.002, 0.003, 0.005])

    printed = sched("status")

    assert table(printed, "IN THE LAST") == ["hour 3 0 0 0 3 ms 2 seconds", "day 4 0 0 0 2 seconds 24 seconds"]
    assert table(printed, "BUSIEST") == [
        "work.quick default 3 0 0 0 3 ms 2 seconds",
        "work.slow default 1 0 0 0 10 seconds 90 seconds",
    ]
    assert "FAILING" not in printed
    assert "LONG RUN" not in printed
    assert sched.json("status", "--tenant", "acme")["totals"] == {
        "hour": [],
        "day": [
            {"topic": "work.slow", "queue": "default", "done": 1}
            | dict.fromkeys(("failed", "dead", "cancelled", "deferred", "missed"), 0)
            | {"run_time": {"attempts": 1, "seconds": 9.99, "mean": 9.99}}
            | {"wait": {"attempts": 1, "seconds": 90, "mean": 90}}
        ],
    }


def test_the_five_worst_topics_are_listed_with_those_that_lost_events_first(sched, lenient_sim):
    outbox.handler("flaky.*")(lambda event: 1 / 0)
    outbox.handler("lost", max_attempts=1)(lambda event: 1 / 0)
    outbox.publish_calls(outbox.Call(f"flaky.{n}") for n in range(1, 7) for _ in range(n))
    outbox.publish("lost"), outbox.publish("work")
    lenient_sim.drain()

    *rows, rest = table(sched("status"), "FAILING")

    assert [row.split()[:5] for row in rows] == [
        ["lost", "default", "0", "1", "1"],
        *([f"flaky.{n}", "default", "0", str(n), "0"] for n in (6, 5, 4, 3)),
    ]
    assert rest == "And 2 more. See: sched status --json"


def test_long_runs_are_listed(sched, lenient_sim):
    lenient_sim.advance()
    event = outbox.publish("work")
    claim(database())
    lenient_sim.outage(minutes=6)
    assert table(sched("status"), "LONG RUN") == [f"{event.id} work default 6 minutes"]
    assert sched.json("status")["long_runs"] == [{"id": event.id, "topic": "work", "queue": "default", "age": 360}]
