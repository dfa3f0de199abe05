import asyncio

from asgiref.sync import sync_to_async
from django.db import connection

from django_durable_sched import outbox

arrived = []


def choose(schema, **options):
    if schema:
        connection.set_schema(schema, **options)


def report(event):
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO public.testapp_ledger (label, value, pid) VALUES (current_schema(), %s, 0)", [event.id]
        )


@outbox.handler("plain", max_attempts=1)
def plain(event):
    choose(event.payload)
    report(event)


@outbox.handler("atomic", max_attempts=1, atomic=True)
def atomic(event):
    choose(event.payload, include_public=False)
    report(event)


@outbox.handler("async", max_attempts=1)
async def taking_turns(event):
    await sync_to_async(choose)(event.payload)
    arrived.append(event.id)
    for _ in range(3000):
        if len(arrived) < 3:
            await asyncio.sleep(0.01)
    await sync_to_async(report)(event)
