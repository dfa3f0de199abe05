"""Handles the topics that the site's settings list, and records which version of the site did."""

from django.conf import settings

from django_durable_sched import outbox
from tests.testapp.models import Ledger

for topic in settings.TOPICS:
    outbox.handler(topic)(lambda event: Ledger.objects.create(label=event.topic, value=settings.VERSION))
