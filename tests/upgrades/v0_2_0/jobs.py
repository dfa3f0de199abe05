from dataclasses import dataclass
from datetime import timedelta

from django.utils.module_loading import import_string

from django_durable_sched import jobs, notifications, outbox, schedules, targets
from django_durable_sched.notifications import Offer
from django_durable_sched.outbox import Call, Rate
from django_durable_sched.schedules import Daily, Monthly, RRule, Workdays
from django_durable_sched.task_backend import task
from tests.upgrades.ledger import note
from tests.upgrades.v0_1_0 import trouble
from tests.upgrades.v0_2_0 import LARGE, april

HOUR = timedelta(hours=1)


@outbox.handler("plain")
@outbox.handler("paused.topic")
@outbox.handler("copy.*")
@outbox.handler("metered", limits=[Rate(2, per=HOUR)])
@outbox.handler("shared.*", limits=[Rate(1, per=HOUR, by="tenant", name="partner")])
def plain(event):
    note(f"{event.topic} {event.payload}")


@outbox.handler("echo", keep_result=True)
def echo(event):
    plain(event)
    return event.payload


@outbox.handler("large", keep_result=True)
def large(event):
    return LARGE


@outbox.handler("fragile", max_attempts=1, keep_result=True)
def fragile(event):
    trouble.fail()
    return echo(event)


@outbox.handler("doomed", max_attempts=1)
def doomed(event):
    trouble.fail()


@outbox.handler("raise", max_attempts=1)
def raise_by_name(event):
    if trouble.ongoing:
        path, *arguments = event.payload
        raise import_string(path)(*arguments)


@outbox.handler("later")
def later(event):
    trouble.fail(outbox.RetryLater(3 * HOUR))
    plain(event)


@outbox.handler("snooze", backoff=1)
def snooze(event):
    if event.payload == "after a failure" and event.attempt == 1:
        trouble.fail()
    trouble.fail(outbox.Snooze(3 * HOUR))
    note(f"snooze {event.payload}", attempt=event.attempt)


@outbox.handler("import", keep_output=True)
def import_rows(event):
    print(f"attempt {event.attempt} ✓")
    event.progress(3, 10, "rows")
    if event.payload == "interrupted":
        trouble.fail(outbox.RetryLater(3 * HOUR))
    event.progress(10, 10)


@outbox.handler("crash")
def crash(event):
    event.progress(1, 2)
    trouble.crash()
    plain(event)


@outbox.handler("sched.alert.*")
def alert(event):
    note(f"{event.topic} {event.payload['topic'] or event.payload['job_name']}", count=event.payload["count"])


# Workflows. Each returns what its steps and waits gave it.


def step(event, name, value=None):
    def run():
        note(f"step {name} of {event.payload}")
        return value

    return event.step(name, run)


@outbox.handler("flow.sleep", keep_result=True)
def sleeping(event):
    before = step(event, "before", {"n": 1})
    event.sleep("short", 60)
    event.sleep("long", 3 * HOUR)
    return [before, step(event, "after", 2)]


def waiting(timeout, *, catch=False):
    def handle(event):
        step(event, "before")
        try:
            value = event.wait_for("answer", event.payload, timeout=timeout)
        except outbox.WaitTimedOut:
            if not catch:
                raise
            value = "timed out"
            event.sleep("grace", 3 * HOUR)
        step(event, "after")
        return value

    return handle


outbox.handler("flow.wait", keep_result=True)(waiting(None))
outbox.handler("flow.wait.long", keep_result=True)(waiting(3 * HOUR))
outbox.handler("flow.wait.short", keep_result=True)(waiting(60))
outbox.handler("flow.wait.caught", keep_result=True)(waiting(60, catch=True))


@outbox.handler("flow.crash", keep_result=True)
def crash_while_beginning_to_wait(event):
    step(event, "before")
    try:
        return event.wait_for("answer", event.payload)
    finally:
        trouble.crash()


@outbox.handler("flow.steps", keep_result=True)
def steps_of_every_size(event):
    values = [step(event, name, value) for name, value in [("small", [1]), ("large", LARGE), ("none", None)]]
    values.append(event.wait_for("answer", "answered early"))
    event.sleep("rest", 3 * HOUR)
    return values


GATHERS = {
    "half done": [Call("echo", "first half"), Call("echo", None), Call("echo", "second half", delay=3 * HOUR)],
    "failed": [Call("echo", "sound child"), Call("fragile", "failed child")],
    "collected": [Call("echo", "collected child"), Call("fragile", "excused child")],
    "abandoned": [Call("echo", "cancelled child", delay=3 * HOUR)],
    "nested": [Call("flow.gather", "inner")],
    "inner": [Call("flow.wait", "grandchild")],
}


@outbox.handler("flow.gather", keep_result=True)
def gathering(event):
    results = event.gather("parts", GATHERS[event.payload], return_exceptions=event.payload != "failed")
    if event.payload == "collected":
        event.sleep("rest", 3 * HOUR)
    return [each.state if isinstance(each, outbox.EventFailed) else each for each in results]


def then_interrupted(target):
    """As if the worker had been lost between the target's work and the acknowledgement."""

    def handle(event):
        target(event)
        trouble.fail(outbox.RetryLater(3 * HOUR))

    return handle


outbox.handler("fanout")(then_interrupted(targets.fanout("copy.crm", "copy.mail")))
outbox.handler("command")(then_interrupted(targets.command("sched", "trigger", "triggered")))
outbox.handler("command.failing", max_attempts=1)(targets.command("check", "no_such_app"))


# Batches


@outbox.handler("book", batch=10)
def book(events):
    trouble.crash()
    for event in events:
        note(event.payload)


@outbox.handler("index", batch=10)
def index(events):
    if trouble.ongoing:
        outbox.pause(topic="index")  # or the halves would be claimed at once
    trouble.fail()
    note("index", payloads=[event.payload for event in events])


# Tasks


@task
def double(n):
    note(f"double {n}")
    return {"doubled": 2 * n}


@task(topic="sums.total")
def total(numbers):
    calls = [double.using(run_after=april(17, hour)).prepare(n) for n, hour in numbers]
    return sum(each["doubled"] for each in outbox.current_event().gather("doubles", calls))


@task
def silent():
    pass


@task
def failing():
    trouble.fail()
    return "mended"


# Jobs


@outbox.handler("fire")
@outbox.handler("report")
def fire(event):
    note(f"fire {event.job_name} {event.period}", tenant=event.tenant, payload=event.payload)


@schedules.register("shifts")
@dataclass(frozen=True)
class Shifts(schedules.Schedule):
    hour: int

    def next_after(self, moment):
        today = moment.replace(hour=self.hour, minute=0, second=0, microsecond=0)
        return today if today > moment else today + 24 * HOUR

    def period(self, fire_time):
        return f"shift-{fire_time:%m-%d}"

    def describe(self):
        return f"At {self.hour} o'clock"

    def to_dict(self):
        return {"hour": self.hour}


# With what this release added to a declaration: an upgrade must change the digest of none.
NEW_OPTIONS = {"overlap": "replace", "expires": HOUR, "expect_within": 2 * HOUR, "max_runs": 3}
DECLARED = {
    "declared-rrule": (RRule("FREQ=YEARLY;BYMONTH=6;BYDAY=1MO", april(1, 9)), NEW_OPTIONS),
    "declared-workdays": (Workdays(Monthly(1, "09:00"), "DE", closed=[april(30).date()], shift="after"), {}),
}
for name, (schedule, options) in DECLARED.items():
    jobs.scheduled(schedule, name=name, topic=name, **options)(fire)
jobs.scheduled(Daily("03:00"), name="declared-task", starts_at=april(30))(double.prepare(50))


@notifications.route("desk")
def desk(notification):
    if trouble.ongoing:
        return Offer.ABSENT
    note(f"{notification.recipient} {notification.text}")
    return Offer.DELIVERED
