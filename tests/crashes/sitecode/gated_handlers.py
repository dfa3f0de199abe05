"""Handlers of each kind. Each notes its start in a file, which no rollback undoes, and waits at its payload's gate."""

from django.conf import settings
from django.db import connection
from django.db.models import signals as model_signals

from django_durable_sched import jobs, outbox, signals
from django_durable_sched.schedules import Every
from tests.support.gate import Gate
from tests.testapp.models import Ledger


def gated(event):
    with open("starts", "a") as starts:
        print(event.id, file=starts)
    Gate(event.payload).pass_through()


def writing(event):
    gated(event)
    Ledger.objects.create(label=event.topic, value=event.id)


outbox.handler("plain", backoff=0)(writing)
outbox.handler("at-most-once", max_attempts=1)(writing)
outbox.handler("atomic", atomic=True, backoff=0)(writing)


@outbox.handler("failing", backoff=3600)
def failing(event):
    gated(event)
    raise ValueError("out of stock")


@outbox.handler("locking", atomic=True, backoff=0)
def locking(event):
    Ledger.objects.select_for_update().get(label="stock")
    writing(event)


def sql(event):
    with connection.cursor() as cursor:
        cursor.execute(event.payload)


outbox.handler("sql", max_attempts=1)(sql)
outbox.handler("atomic-sql", max_attempts=1, atomic=True)(sql)


@jobs.scheduled(Every(seconds=1), name="beat", atomic=True, backoff=0, max_attempts=50)
def beat(event):
    Ledger.objects.create(label="beat")


def on_outcome(event, **kwargs):
    Gate("receivers").pass_through()
    Ledger.objects.create(label="announced", value=event.id)


def on_write(sender, **kwargs):
    if sender._meta.app_label == "durable_sched":
        Gate("receivers").pass_through()


for name in getattr(settings, "OUTCOME_SIGNALS", ()):
    getattr(signals, name).connect(on_outcome)
for name in getattr(settings, "MODEL_SIGNALS", ()):
    getattr(model_signals, name).connect(on_write)
