import asyncio
import time

from django_durable_sched import outbox
from tests.testapp.models import Ledger


def export(event):
    try:
        for n in range(10**9):
            event.progress(n, note="rows")
            if event.payload == "blocked" and n == 5:
                time.sleep(120)
            time.sleep(0.001)
    except Exception:
        Ledger.objects.create(label="swallowed")
    except outbox.Cancelled:
        if event.payload == "returns":
            return "partial"
        while event.payload == "deaf":
            time.sleep(1)
        raise
    finally:
        Ledger.objects.create(label="finally", value=event.id)


async def aexport(event):
    try:
        event.progress(5, note="rows")
        while event.payload == "busy":
            time.sleep(0.002)
            event.progress(5)
            await asyncio.sleep(0)
        await asyncio.sleep(120)
    finally:
        await asyncio.sleep(0.01)
        await Ledger.objects.acreate(label="finally", value=event.id)


outbox.handler("thread", keep_result=True)(export)
outbox.handler("atomic", atomic=True)(export)
outbox.handler("child", timeout=300, keep_result=True)(export)
outbox.handler("own", own_process=True)(export)
outbox.handler("loop")(aexport)
outbox.handler("child.async", timeout=300)(aexport)
