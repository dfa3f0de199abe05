"""`migrate` from the tables of 0.2, with a million events in them, while a web process goes on publishing."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import django
import psycopg
from django.core.management import call_command

from benchmarks import common, ours
from tests.support.waiting import wait_until

EVENTS, STEPS = "durable_sched_outboxevent", "durable_sched_steprow"
LAST_MIGRATION_OF_THE_RELEASE = "0003"
GAP = 0.005
#: The publishes before the migration, which show how long one takes anyway.
WARM_UP = 200

# Of each hundred events, 10 are pending, 1 is dead and the rest are done. 40 have a result, and 6 have two steps.
FILL = f"""
    INSERT INTO {EVENTS} (uid, topic, payload, tenant, queue, state, attempts, steps, run_at, created_at, finished_at)
    SELECT gen_random_uuid(), 'topic-' || mod(i, 7), json_build_object('order', i)::text, 'tenant-' || mod(i, 97),
        'default', state, (state <> 'pending')::int, nullif(steps || result, '{{}}'), at, at,
        CASE WHEN state <> 'pending' THEN at END
    FROM generate_series(1, %s::int) i, mod(i, 100) share, LATERAL (
        SELECT now() - (%s::int - i) * interval '1 second' AS at,
            CASE WHEN share < 10 THEN 'pending' WHEN share = 10 THEN 'dead' ELSE 'done' END AS state,
            CASE WHEN share IN (9, 10) OR share >= 96 THEN %s::jsonb ELSE '{{}}' END AS steps,
            CASE WHEN share >= 60 THEN jsonb_build_object('return value', json_build_object('invoice', i)::text)
                ELSE '{{}}' END AS result
    ) mix
"""
TWO_STEPS = {"charge": json.dumps({"id": "ch_" + "0" * 24, "amount": 1999}), "email": "null"}
# 0.2 gave each step a row as well. The events of one tenant in ten stand for those of 0.1, which did not.
FILL_STEPS = f"""
    INSERT INTO {STEPS} (event_id, tenant, name, kind, state, value, key, created_at)
    SELECT id, tenant, step.key, 'step', 'done', step.value, '', created_at
    FROM {EVENTS}, jsonb_each_text(steps - 'return value') step WHERE tenant NOT LIKE '%0' ORDER BY id
"""
# The statement of 0.2's `publish`. Today's code could not be relied on to work before its migration.
PUBLISH = f"""
    INSERT INTO {EVENTS} (created_at, run_at, uid, topic, payload, tenant, queue)
    VALUES (now(), now(), %s, 'noop', 'null', 'live', 'default') RETURNING id
"""


def fill(n):
    call_command("migrate", "durable_sched", LAST_MIGRATION_OF_THE_RELEASE, verbosity=0)
    ours.sql(FILL, n, n, json.dumps(TWO_STEPS))
    ours.sql(FILL_STEPS)
    ours.sql("VACUUM ANALYZE")
    ours.sql("CHECKPOINT")


def publish_until(stop, url, publishes):
    """Note when each began and ended."""
    with psycopg.connect(url, autocommit=True) as connection:
        while not stop.wait(GAP):
            began = time.perf_counter()
            connection.execute(PUBLISH, [uuid4()])
            publishes.append((began, time.perf_counter()))


def check(n, published):
    """A migration that was quick because it lost something does not count."""
    from django_durable_sched import outbox
    from django_durable_sched.models import OutboxEvent

    if (found := OutboxEvent.objects.count()) != n + published:
        sys.exit(f"upgrade: expected {n + published} events, found {found}")
    for event in OutboxEvent.objects.filter(id__lte=n).order_by("-id")[:1000]:
        share = (number := event.payload["order"]) % 100
        result = {"invoice": number} if share >= 60 else None
        steps = sorted(TWO_STEPS) if share in (9, 10) or share >= 96 else []
        if (event.result, sorted(step.name for step in outbox.steps(event.id))) != (result, steps):
            sys.exit(f"upgrade: event {event.id} has lost its result or its steps")


def migrations():
    return ours.sql("SELECT count(*) FROM django_migrations")[0][0]


def longest_ms(publishes):
    return round(1000 * max(ended - began for began, ended in publishes), 1)


def main():
    url, n = common.arguments(1_000_000)
    os.environ.update(BENCH_DATABASE_URL=url, DJANGO_SETTINGS_MODULE="benchmarks.site.settings")
    django.setup()
    fill(n)
    before, stop, publishes = migrations(), threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        publisher = pool.submit(publish_until, stop, url, publishes)
        try:
            wait_until(lambda: publisher.done() or len(publishes) >= WARM_UP)
            start = time.perf_counter()
            call_command("migrate", "durable_sched", verbosity=0)
            end = time.perf_counter()
            wait_until(lambda: publisher.done() or publishes[-1][0] > end)
        finally:
            stop.set()
        publisher.result()
    check(n, len(publishes))
    ours.emit(
        "upgrade",
        n=n,
        migrations=migrations() - before,
        seconds=round(end - start, 2),
        publishes_meanwhile=sum(start <= ended <= end for _, ended in publishes),
        longest_wait_ms=longest_ms(each for each in publishes if each[1] >= start),
        longest_wait_before_ms=longest_ms(each for each in publishes if each[1] < start),
    )


if __name__ == "__main__":
    main()
