from django_durable_sched import outbox
from tests.testapp.models import Ledger


@outbox.handler("ledger.write")
def write(event):
    Ledger.objects.create(label=event.payload["label"])


@outbox.handler("order.ship", max_attempts=1)
def ship(event):
    if not Ledger.objects.filter(label="courier is back").exists():
        raise OSError("the courier is down")
