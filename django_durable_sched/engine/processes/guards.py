"""Calling the site's code inside a test's transaction as if each call had committed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from django.db import connections, transaction

from ...store.dialects.base import AROUND_HANDLER


@contextmanager
def as_if_committing() -> Iterator[None]:
    """Inside a test's transaction, keep a database error from breaking it, and run `on_commit` hooks at the end."""
    with ExitStack() as stack:
        for connection in connections.all(initialized_only=True):
            if connection.in_atomic_block:
                stack.enter_context(running_hooks(connection.alias))
                stack.enter_context(block := transaction.atomic(using=connection.alias))
                setattr(block, AROUND_HANDLER, True)
        yield


def running_hooks(alias: str) -> AbstractContextManager[object]:
    from django.test import TestCase  # here, so that a real node does not load it

    return TestCase.captureOnCommitCallbacks(using=alias, execute=True)
