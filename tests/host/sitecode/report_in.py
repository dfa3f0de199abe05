"""Handlers that note what their process looks like: on a worker's thread, and in the subprocess of a timeout."""

import os

from django.conf import settings
from django.db import connection

from django_durable_sched import outbox
from tests.testapp.models import Ledger


def report(event):
    label = {"greeting": getattr(settings, "GREETING", ""), "driver": connection.Database.__name__}[event.payload]
    Ledger.objects.create(label=label, pid=os.getpid())


outbox.handler("thread")(report)
outbox.handler("subprocess", timeout=60)(report)
