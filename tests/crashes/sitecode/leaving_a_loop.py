"""Handlers of each kind that write a row, or else start Playwright and fail before they stop it."""

from asgiref.sync import sync_to_async

from django_durable_sched import outbox
from tests.testapp.models import Ledger


def work(event):
    if event.payload == "scrape":
        from playwright.sync_api import sync_playwright

        sync_playwright().start()
        raise outbox.Abort("the page has changed")
    Ledger.objects.create(label=event.topic)


outbox.handler("thread", concurrency=1, backoff=0)(work)
outbox.handler("subprocess", concurrency=1, backoff=0, timeout=60)(work)


@outbox.handler("sync_to_async", concurrency=1, backoff=0)
async def on_the_loop(event):
    await sync_to_async(work)(event)
