from django_durable_sched import outbox
from tests.testapp.models import Ledger


@outbox.handler("ledger.write", atomic=True)
def write(event):
    Ledger.objects.create(label=event.payload["label"])
