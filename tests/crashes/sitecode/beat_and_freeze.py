import os
import signal
from pathlib import Path

from django_durable_sched import jobs, outbox
from django_durable_sched.schedules import Every
from tests.testapp.models import Ledger


@jobs.scheduled(Every(seconds=1), name="beat", atomic=True, backoff=0, max_attempts=50)
def beat(event):
    Ledger.objects.create(label="beat")


@outbox.handler("freeze", atomic=True)
def freeze(event):
    Ledger.objects.select_for_update().get(label="locked")
    if not Path("frozen").exists():
        Path("frozen").touch()
        os.kill(os.getpid(), signal.SIGSTOP)
    Ledger.objects.create(label="thawed")
