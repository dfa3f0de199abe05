import signal

from django.db import connection

from django_durable_sched import outbox
from tests.testapp.models import Ledger


@outbox.handler("stuck", timeout=2, max_attempts=1, atomic=True)
def stuck(event):
    # Deaf to being interrupted, so its process is killed, and the server goes on with the statement.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    Ledger.objects.update(value=1)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(600)")
