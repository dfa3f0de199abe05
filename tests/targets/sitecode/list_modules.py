"""Prints the modules that are loaded once the targets that need no extra are in use."""

import sys

import django

django.setup()

from django_durable_sched import targets  # noqa: E402

used = [targets.command("check"), targets.fanout("a"), targets.celery, targets.kafka, targets.webhook]
print(*sys.modules)
