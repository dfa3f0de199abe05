"""Each piece of work has a label, which its handler notes in the ledger when it has done it."""

import time

from django.conf import settings
from django.utils import timezone

from django_durable_sched import jobs, notifications, outbox, targets
from django_durable_sched.notifications import Offer
from django_durable_sched.schedules import Monthly
from tests.support.waiting import wait_until
from tests.upgrades.ledger import entries, note

# A node with this setting is about to be killed, and leaves its work half done.
DOOMED = getattr(settings, "DOOMED", False)


@jobs.scheduled(Monthly(1, "00:00"), name="declared", paused=True)
def declared(event): ...


@outbox.handler("plain")
@outbox.handler("atomic", atomic=True)
def plain(event):
    note(event.payload, tenant=event.tenant, at=timezone.now().isoformat())


@outbox.handler("async")
async def asynchronous(event):
    plain(event)


@outbox.handler("fire")
def fire(event):
    note(f"{event.job_name} {event.period}")


@outbox.handler("flaky", backoff=0.05)
def flaky(event):
    event.step("first", lambda: note(f"{event.payload} step"))
    if event.attempt == 1:
        raise ConnectionError
    if event.attempt == 2:
        raise outbox.RetryLater(0.05)
    plain(event)


@outbox.handler("hopeless")
def hopeless(event):
    plain(event)
    raise outbox.Abort("it cannot be done")


outbox.handler("fanout")(targets.fanout("child"))
outbox.handler("child")(plain)


def one_at_a_time(event, group):
    note(f"{event.payload} began", group=group)
    time.sleep(0.01)  # Long enough for another to begin, if the engine would let it.
    note(event.payload, group=group)


@outbox.handler("ordered", backoff=0.05)
def ordered(event):
    if event.payload.endswith(" 1") and event.attempt == 1:
        raise ConnectionError  # Those behind it must wait for its retry.
    one_at_a_time(event, f"line of {event.tenant}")


@outbox.handler("limited", concurrency=1)
def limited(event):
    one_at_a_time(event, "limited")


@outbox.handler("meet")
def meet(event):
    """Holds its thread until both versions have claimed one of these from the same queue."""
    note(event.payload, meeting=True)
    wait_until(lambda: len({entry.code for entry in entries() if hasattr(entry, "meeting")}) == 2)


@outbox.handler("held")
def held(event):
    def first():
        note("held step")
        return "kept"

    value = event.step("first", first)
    if DOOMED:
        note("held")
        time.sleep(3600)
    note(f"held {value}")


@notifications.route("desk")
def desk(notification):
    if DOOMED:
        return Offer.BUSY
    note(notification.text, recipient=notification.recipient)
    return Offer.DELIVERED
