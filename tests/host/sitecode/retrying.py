from django_durable_sched import outbox
from tests.testapp.models import Ledger


@outbox.handler("write", backoff=0)
def write(event):
    Ledger.objects.create(label="written")
