"""Handlers that go on until their node stops, in each place where one can run."""

import asyncio
import itertools
import subprocess
import time
from contextlib import contextmanager

from asgiref.sync import sync_to_async

from django_durable_sched import outbox
from tests.support.notes import note
from tests.testapp.models import Ledger


@contextmanager
def noted(event):
    try:
        note("started", event.id)
        yield
    except outbox.Interrupted:
        note("interrupted", event.id)
        raise
    finally:
        note("finally", event.id)


def work(event):
    with noted(event):
        for turn in itertools.count():
            match event.payload:
                case "stopping" if event.stopping:
                    Ledger.objects.create(label="place", value=event.id)
                    raise outbox.Snooze(0)
                case "raise_if_cancelled":
                    event.raise_if_cancelled()
                case "progress":
                    event.progress(turn)
                case "step":
                    event.step(f"step {turn}", lambda: None)
                case "sleep":
                    time.sleep(600)
                case "command":
                    subprocess.run(["sleep", "600"], check=True)
            time.sleep(0.05)


async def work_async(event):
    if event.payload != "sleep":
        await sync_to_async(work)(event)
    with noted(event):
        await asyncio.sleep(600)


for suffix, attempts in (("", 2), ("-once", 1)):
    options = {"max_attempts": attempts, "retry_on": ConnectionError}
    outbox.handler(f"thread{suffix}", **options)(work)
    outbox.handler(f"subprocess{suffix}", timeout=600, **options)(work)
    outbox.handler(f"loop{suffix}", **options)(work_async)
    outbox.handler(f"async-subprocess{suffix}", timeout=600, **options)(work_async)
