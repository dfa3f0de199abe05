"""Single steps of the engine, for tests that come between them."""

from django_durable_sched.engine.maintenance import pruning


def prune(db):
    """The size of each batch of a whole pass."""
    return [size for batches in pruning.due(db, {}) for size in batches]
