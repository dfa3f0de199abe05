from django.db import connection

from django_durable_sched import outbox
from tests.testapp.models import Ledger


def hold(event):
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(0.1) FROM generate_series(1, 1)")
    Ledger.objects.create(label=event.topic, value=event.id)


outbox.handler("plain")(hold)
outbox.handler("at-most-once", max_attempts=1)(hold)
outbox.handler("atomic", atomic=True)(hold)
