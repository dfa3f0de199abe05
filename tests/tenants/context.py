"""A site's own idea of its current tenant, for the settings to name."""

from contextlib import contextmanager, suppress
from contextvars import ContextVar

from django.utils import translation

from tests.testapp.models import Ledger

tenant = ContextVar("tenant", default=None)
current = tenant.get
trail = []


@contextmanager
def activate(name):
    token = tenant.set(name)
    try:
        yield
    finally:
        tenant.reset(token)


@contextmanager
def outer(event):
    trail.append(f"outer {Ledger.objects.count()}")
    with activate(event.tenant), translation.override("fr"):
        try:
            yield
        finally:
            trail.append("/outer")


@contextmanager
def inner(event):
    trail.append("inner")
    if event.payload == "enter":
        raise ValueError("on the way in")
    yield
    if event.payload == "exit":
        raise ValueError("on the way out")
    trail.append("/inner")


def swallow(event):
    return suppress(BaseException)


def forgetful(event):
    yield
