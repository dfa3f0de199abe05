"""The limit's two statements on this project's own table: what its width and its indexes cost."""

import sys
from time import perf_counter

import psycopg

from benchmarks import limit, ours
from benchmarks.common import report
from benchmarks.drain import EVENTS
from django_durable_sched import outbox

LANE = "topic = 'noop' AND queue = 'default' AND app = '' AND NOT alone AND priority = 0 AND turn = 0"
CLAIM = limit.CLAIM.replace("events", EVENTS).replace("WHERE state =", f"WHERE {LANE} AND state =")
# Naming the state would let the planner read all of the index of running events.
ACKNOWLEDGE = limit.ACKNOWLEDGE.replace("events", EVENTS).replace("AND state = 'running'", "")

if __name__ == "__main__":
    n = ours.set_up(20_000)
    outbox.publish_many("noop", ({"i": i} for i in range(n)))
    ours.sql("ANALYZE")
    with psycopg.connect(sys.argv[1], autocommit=True, prepare_threshold=None) as db:
        start = perf_counter()
        limit.drain(db, CLAIM, ACKNOWLEDGE)
        seconds = perf_counter() - start
    [(done,)] = ours.sql(f"SELECT count(*) FROM {EVENTS} WHERE state = 'done' AND attempts = 1")
    report("limit", "drain of our table", n, seconds, done, package="psycopg")
