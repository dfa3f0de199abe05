import os
import pathlib
import time

from django_durable_sched import notifications
from django_durable_sched.notifications import Offer
from tests.testapp.models import Ledger


@notifications.route("chat", exists=lambda ids: set(ids) - {"gone"})
def push(notification):
    if os.environ.get("AWAY"):
        return Offer.ABSENT
    Ledger.objects.create(label=notification.text)
    while os.environ.get("HANG") and not pathlib.Path("go").exists():
        time.sleep(0.02)
    return Offer.DELIVERED
