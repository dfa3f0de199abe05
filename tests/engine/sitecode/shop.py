from django_durable_sched import jobs, outbox
from django_durable_sched.schedules import Every
from tests.testapp.models import Ledger


@jobs.scheduled(Every(seconds=1), name="heartbeat")
def heartbeat(event):
    Ledger.objects.create(label="heartbeat")


@outbox.handler("plain")
def plain(event):
    Ledger.objects.create(label="plain")


@outbox.handler("atomic", atomic=True)
def atomic(event):
    Ledger.objects.create(label="atomic")


@outbox.handler("async")
async def asynchronous(event):
    await Ledger.objects.acreate(label="async")


@outbox.handler("timed", timeout=30 * 86_400)
def timed(event):
    Ledger.objects.create(label="timed")
