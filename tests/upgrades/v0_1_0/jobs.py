from datetime import timedelta

from django.utils.module_loading import import_string

from django_durable_sched import jobs, notifications, outbox, targets
from django_durable_sched.notifications import Offer
from django_durable_sched.schedules import Cron, Daily, Every, Monthly, Once, Weekly
from tests.upgrades.ledger import note
from tests.upgrades.v0_1_0 import march, tasks, trouble

HOUR = timedelta(hours=1)


@outbox.handler("fire")
def fire(event):
    note(f"{event.job_name} {event.period}")


# A declaration of each kind of schedule, and one with every option: an upgrade must change the digest of none.
EVERY_OPTION = {
    "payload": {"to": "Zoë"},
    "tenant": "acme",
    "project": "books",
    "queue": "mail",
    "priority": 2,
    "missed": "all",
    "catch_up": 48 * HOUR,
    "overlap": "queue",
    "jitter": 90,
    "starts_at": march(1),
    "ends_at": march(31),
    "max_attempts": 3,
}
DECLARED = {
    "declared-cron": (Cron("0 9 1 6 *", "Asia/Tokyo"), {}),
    "declared-every": (Every(days=364, start=march(30)), {}),
    "declared-once": (Once(march(30)), {}),
    "declared-daily": (Daily("09:00", "Europe/Berlin"), EVERY_OPTION),
    "declared-weekly": (Weekly("sun", "09:00", next_week=True), {}),
    "declared-monthly": (Monthly(31, "09:00"), {}),
}
for name, (schedule, options) in DECLARED.items():
    jobs.scheduled(schedule, name=name, topic=name, **options)(fire)
jobs.scheduled(Daily("04:00"), name="declared-paused", topic="declared-paused")(fire)
jobs.scheduled(Monthly(3, "04:00"), name="declared-command")(targets.command("check"))


@outbox.handler("plain")
@outbox.handler("child.crm")
def plain(event):
    note(f"{event.topic} {event.payload}")


@outbox.handler("fragile", max_attempts=2, backoff=60)
@outbox.handler("child.hooks", max_attempts=1)
def fragile(event):
    trouble.fail()
    plain(event)


@outbox.handler("later", max_attempts=50)
def later(event):
    trouble.fail(outbox.RetryLater(24 * HOUR))
    plain(event)


@outbox.handler("raise", max_attempts=1)
def raise_by_name(event):
    trouble.fail(import_string(event.payload)(60))


@outbox.handler("abort")
def abort(event):
    trouble.fail(outbox.Abort("no such order"))
    plain(event)


@outbox.handler("crash")
@outbox.handler("crash.once", max_attempts=1)
def crash(event):
    trouble.crash()
    plain(event)


@outbox.handler("checkout")
def checkout(event):
    def do(name):
        note(f"step {name}")
        return {"name": name, "attempt": event.attempt}

    results = [event.step("charge", lambda: do("charge")), event.step("book", lambda: do("book"), atomic=True)]
    event.step("email", lambda: note("step email"))
    trouble.fail(outbox.RetryLater(24 * HOUR))
    note("checked out", results=[*results, event.step("ship", lambda: do("ship"))])


def then_interrupted(target):
    """As if the worker had been lost between the target's work and the acknowledgement."""

    def handle(event):
        target(event)
        trouble.fail(outbox.RetryLater(24 * HOUR))

    return handle


outbox.handler("fanout")(then_interrupted(targets.fanout("child.crm", "child.hooks")))
outbox.handler("command.failing", max_attempts=1)(targets.command("check", "no_such_app"))
outbox.handler("task.add")(targets.task(tasks.add))


@notifications.route("desk", exists=lambda ids: [id for id in ids if id != "gone"])
def desk(notification):
    if trouble.ongoing and notification.recipient != "desk:present":
        return Offer.BUSY if notification.recipient == "desk:busy" else Offer.ABSENT
    note(f"{notification.recipient} {notification.framed_text}")
    return Offer.DELIVERED
