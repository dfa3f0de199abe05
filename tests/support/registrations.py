"""Keeping one test's handlers, declared jobs, routes and tasks from the next."""

from contextlib import contextmanager
from unittest.mock import patch

from django_durable_sched._core import registry
from django_durable_sched.schedules import kinds
from django_durable_sched.task_backend import _install


@contextmanager
def isolated():
    """Undo, on exit, whatever the block registered or removed."""
    try:
        with (
            patch.dict(registry.handlers),
            patch.dict(registry.declared),
            patch.dict(registry.routes),
            patch.dict(_install.declared),
            patch.dict(kinds.KINDS),
        ):
            yield
    finally:
        registry.handler_for.cache_clear()
