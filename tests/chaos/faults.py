"""The faults. Each takes the fleet and a seeded random source, and returns once the fault itself is over.

It returns the harm that it did, if any. Only that lets an at-most-once event die, or a plain one run twice.
"""

import signal
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil
import psycopg

from tests.support.gate import Gate
from tests.support.waiting import wait_until

from .checker import EXTRA, Harm
from .fleet import now


def stop_the_leader_cleanly(fleet, rng):
    assert fleet.leader().stop(timeout=60) == 0


def kill_the_leader(fleet, rng):
    leader = fleet.leader()
    leader.signal(signal.SIGKILL)
    leader.wait()


def kill_a_worker(fleet, rng):
    worker = fleet.worker_of(rng.choice(fleet.nodes))
    harm = Harm(fleet.node_ids([worker]))
    worker.kill()
    return harm


def kill_a_whole_node(fleet, rng):
    node = rng.choice(fleet.nodes)
    harm = Harm(fleet.node_ids(node.descendants()))
    node.destroy()
    return harm


def freeze_the_leaders_node(fleet, rng):
    leader = fleet.leader()
    stalled = fleet.nodes if fleet.database.one_writer else [leader]
    harm = Harm(fleet.node_ids(process for node in stalled for process in node.descendants()))
    with _frozen(psutil.Process(leader.pid), *leader.descendants()):
        time.sleep(_longer_than_a_lease(fleet, rng))
    return harm


def freeze_the_leader_in_a_transaction(fleet, rng):
    with _frozen_in_a_transaction(fleet, psutil.Process(fleet.leader().pid)):
        fleet.wait_for_fires()


def freeze_a_worker_in_a_transaction(fleet, rng):
    worker = fleet.worker_of(rng.choice(fleet.nodes))
    harm = Harm(fleet.node_ids([worker]))
    with _frozen_in_a_transaction(fleet, worker):
        fleet.wait(lambda: fleet.node_id(worker.pid) is None)
    return harm


def terminate_every_backend(fleet, rng):
    fleet.database.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    )
    return Harm(connections=True)


def crash_the_database(fleet, rng):
    fleet.database.primary.stop("immediate")
    time.sleep(fleet.worker_lease * rng.uniform(0, 1.2))
    fleet.database.primary.start()
    return Harm(connections=True)


def fail_over_to_the_replica(fleet, rng):
    fleet.database.fail_over()
    return Harm(connections=True)


def hold_running_events_and_due_jobs(fleet, rng):
    """As a long transaction of the site's does. The first job is left free, so its fires show how late others are."""
    held_jobs = "name LIKE 'job-%' AND id % 2 <> (SELECT min(id) % 2 FROM durable_sched_job)"
    with _a_bystander(fleet) as worker, psycopg.connect(fleet.database.primary.url()) as site:
        running = (
            f"SELECT id FROM durable_sched_outboxevent WHERE state = 'running' AND started_at > '{now()}' AND {{}}"
            " LIMIT 1 FOR UPDATE SKIP LOCKED"
        )
        for which in ("topic = 'ordered'", f"topic IN ('plain', 'at-most-once') AND worker = '{worker}'"):
            wait_until(partial(_found, site, running.format(which)), 120, interval=0.002)
        site.execute(f"SELECT id FROM durable_sched_job WHERE {held_jobs} FOR UPDATE")
        _outlast_a_lease(fleet, rng, jobs=f"NOT ({held_jobs})")


def block_logging(fleet, rng):
    with _a_bystander(fleet), _closed(fleet, "logging"):
        _outlast_a_lease(fleet, rng)


def silence_every_connection(fleet, rng):
    proxies = fleet.database.proxies
    with _a_bystander(fleet):
        for proxy in proxies:
            proxy.go_silent()
        _outlast_a_lease(fleet, rng)
        fleet.wait(lambda: not any(proxy.waiting() for proxy in proxies))
    for proxy in proxies:
        proxy.cut_silent()
    return Harm(connections=True)


def run_out_of_connections(fleet, rng):
    with _a_bystander(fleet), fleet.database.few_connections_left() as take_the_rest:
        # When the last one goes, these are running. Each needs a new connection, and has no attempt to spare.
        fleet.database.execute(
            "INSERT INTO durable_sched_outboxevent (uid, topic, payload, queue, priority, run_at, created_at)"
            f" SELECT gen_random_uuid(), 'at-most-once', '{EXTRA}', 'default', 1, now(), now()"
            " FROM generate_series(1, 150) RETURNING id"
        )
        take_the_rest()
        until = time.monotonic() + _longer_than_a_lease(fleet, rng)
        while time.monotonic() < until:
            time.sleep(0.02)
            take_the_rest()
        fleet.wait_for_fires()


OF_PROCESSES = [stop_the_leader_cleanly, kill_the_leader, kill_a_worker, kill_a_whole_node, freeze_the_leaders_node]
OF_POSTGRESQL = [
    freeze_the_leader_in_a_transaction,
    freeze_a_worker_in_a_transaction,
    terminate_every_backend,
    crash_the_database,
    fail_over_to_the_replica,
]
OF_THE_SITE = [hold_running_events_and_due_jobs, block_logging, silence_every_connection, run_out_of_connections]


def _longer_than_a_lease(fleet, rng):
    """The fault is the time itself: long enough for a lease that is not renewed to be lost."""
    return fleet.worker_lease * rng.uniform(1.1, 1.5)


def _outlast_a_lease(fleet, rng, jobs="true"):
    """Keep a fault up for longer than a lease, and until jobs fire and events run in spite of it."""
    time.sleep(_longer_than_a_lease(fleet, rng))
    since = now()
    fleet.wait_for_fires(jobs)
    fleet.wait_for_runs(since)


def _found(connection, sql):
    return connection.execute(sql).fetchone()


@contextmanager
def _closed(fleet, name):
    """Close a gate on every node, and give the first node on which something waits there."""
    gates = [Gate(name, site).close() for site in fleet.sites]
    yield fleet.wait(
        lambda: next((node for node, gate in zip(fleet.nodes, gates, strict=True) if gate.reached()), None)
    )
    for gate in gates:
        gate.open()


@contextmanager
def _a_bystander(fleet):
    """Keep an at-most-once event running, which dies unless its lease is renewed. Give the id of its worker."""
    with _closed(fleet, "bystander") as node:
        yield fleet.node_id(fleet.worker_of(node).pid)


@contextmanager
def _frozen(*processes):
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


@contextmanager
def _frozen_in_a_transaction(fleet, process):
    """Freeze it again and again, until it is caught holding row locks."""
    holding = (
        "SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction' AND backend_xid IS NOT NULL"
        f" AND application_name = 'durable_sched:{fleet.node_id(process.pid)}'"
    )

    def caught():
        process.suspend()
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED, interval=0.001)
        if fleet.database.execute(holding):
            return True
        process.resume()
        return False

    with _frozen(process):
        wait_until(caught, 120, interval=0.002)
        yield
