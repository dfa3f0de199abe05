"""Drain after drain on one node, first freely, and then for N seconds beside a transaction that keeps its snapshot."""

import sys
from statistics import median
from time import monotonic

import psycopg

from benchmarks import ours
from benchmarks.drain import EVENTS
from django_durable_sched import outbox

ROUND = 20_000


def rates(node, seconds):
    def unfinished():
        # By primary key: any other index would have this process step over what the snapshot keeps.
        latest = f"SELECT state FROM {EVENTS} ORDER BY id DESC LIMIT %s"
        return any(ours.sql(f"SELECT 1 FROM ({latest}) e WHERE state <> 'done' LIMIT 1", n) for n in (1, 2000))

    end, found = monotonic() + seconds, []
    while monotonic() < end or len(found) < 4:
        found.append(ROUND / ours.timed(node, lambda: outbox.publish_many("noop", range(ROUND)), unfinished))
    print([round(rate) for rate in found], file=sys.stderr)
    return found


if __name__ == "__main__":
    seconds = ours.set_up(300)
    with ours.scheduler() as node:
        free = rates(node, seconds / 10)
        with psycopg.connect(sys.argv[1]) as report:
            report.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            report.execute(f"SELECT FROM {EVENTS} LIMIT 1")
            held = rates(node, seconds)
    [(done,)] = ours.sql(f"SELECT count(*) FROM {EVENTS} WHERE state = 'done' AND attempts = 1")
    if done != ROUND * len(free + held):
        sys.exit(f"expected {ROUND * len(free + held)}, found {done}")
    quarter = len(held) // 4
    parts = {"free": free, "first_quarter": held[:quarter], "last_quarter": held[-quarter:]}
    ours.emit("beside a snapshot", n=ROUND * len(held), **{name: round(median(each)) for name, each in parts.items()})
