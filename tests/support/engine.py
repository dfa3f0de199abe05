"""Single steps of the engine, for tests that come between them."""

from datetime import timedelta

from django_durable_sched._core import registry
from django_durable_sched.engine.maintenance import pruning
from django_durable_sched.store.queue import leases, ready


def prune(db):
    """The size of each batch of a whole pass."""
    return [size for batches in pruning.due(db, {}) for size in batches]


def claim(db, patterns=("*",), *, most=100, worker="frozen", queue="default"):
    """Claim from each lane, as a worker would that then freezes."""
    pages = [ready.Page(ready.before(low), high, 100) for low, high in ready.spans(patterns)]
    prospect, found = ready.look(db, pages, pauses=False)
    keys = [head.key for heads in found for head in heads if head.key.queue == queue]
    quotas = [leases.Quota(key, most, registry.handler_for(key.topic).max_attempts) for key in keys]
    return leases.claim(db, quotas, prospect.now, worker=worker, lease=timedelta(seconds=30), token=leases.new_token())
