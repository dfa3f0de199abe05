"""Single steps of the engine, for tests that come between them."""

from django_durable_sched._core import registry
from django_durable_sched.engine.maintenance import pruning
from django_durable_sched.store.queue import lanes, leases


def prune(db):
    """The size of each batch of a whole pass."""
    return [size for batches in pruning.due(db, {}) for size in batches]


def lane_of(event):
    return lanes.LaneKey(event.topic, event.queue, event.app, event.isolated, event.priority, event.tenant)


def claim(db, patterns=("*",), *, most=100, worker="frozen", queue="default"):
    """Claim from each lane, as a worker would that then freezes."""
    found = lanes.poll(db, [lanes.first_page(low, high, 100) for low, high in registry.spans(patterns)])
    keys = [head.key for heads in found.heads for head in heads if head.key.queue == queue]
    quotas = [leases.Quota(key, most, registry.handler_for(key.topic).max_attempts) for key in keys]
    return leases.claim(db, quotas, found.now, worker=worker, token=leases.new_token())
