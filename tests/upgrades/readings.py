"""Everything in the database, as the public API and the commands show it. As a script, it prints that."""

import io
import json
from dataclasses import asdict

from django.core.management import call_command

from django_durable_sched import health, outbox
from django_durable_sched.models import OutboxEvent, ParkedNotification

RESULT = "return value"
_NOTIFICATION = "id recipient text display_text framed_text origin meta key tenant state reason created_at finished_at"


def sched(*arguments):
    call_command("sched", *arguments, "--json", stdout=(printed := io.StringIO()), stderr=io.StringIO())
    return json.loads(printed.getvalue())


def recorded(release, vendor):
    """What `read` gave under a release."""
    return json.loads((release.folder / f"{vendor}.json").read_text(encoding="utf-8"))


def without_result(steps):
    """Up to 0.2, an event's `steps` also held its result, and was None if it held nothing."""
    return {name: value for name, value in (steps or {}).items() if name != RESULT}


def totals():
    return {
        f"totals of {each.topic} in {each.queue} for {tenant!r}": each._asdict()
        for tenant in (None, "acme")
        for each in health.totals("all", tenant)
    }


def as_json(value):
    return json.loads(json.dumps(value, default=str))


def read():
    found = {}
    for job in sched("list", "--app", "*"):
        del job["description"]  # Words for people, which may be improved.
        found[f"job {job['id']}"] = job
    for row in OutboxEvent.objects.order_by("id"):
        event = sched("events", row.id)
        del event["why_waiting"]  # It depends on the time of the reading.
        found[f"event {row.id}"] = event | {
            "step_list": event["steps"],
            "steps": without_result(row.steps),
            "result": row.result,
        }
    for row in ParkedNotification.objects.order_by("id"):
        found[f"notification {row.id}"] = {name: getattr(row, name) for name in _NOTIFICATION.split()}
    for number, pause in enumerate(outbox.pauses()):
        found[f"pause {number}"] = asdict(pause)
    found |= totals()
    return as_json(found)


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in read().items()) + "\n}")
