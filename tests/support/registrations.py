"""Keeping one test's handlers, declared jobs and routes from the next."""

from contextlib import contextmanager
from unittest.mock import patch

from django_durable_sched import registry


@contextmanager
def isolated():
    """Undo, on exit, whatever the block registered or removed."""
    try:
        with patch.dict(registry.handlers), patch.dict(registry.declared), patch.dict(registry.routes):
            yield
    finally:
        registry.handler_for.cache_clear()
