"""Everything in the database, as the public API and the commands show it. As a script, it prints that."""

import io
import json

from django.core.management import call_command

from django_durable_sched.models import OutboxEvent, ParkedNotification

_NOTIFICATION = "id recipient text display_text framed_text origin meta key tenant state reason created_at finished_at"


def sched(*arguments):
    call_command("sched", *arguments, "--json", stdout=(printed := io.StringIO()), stderr=io.StringIO())
    return json.loads(printed.getvalue())


def read():
    found = {}
    for job in sched("list", "--app", "*"):
        del job["description"]  # Words for people, which may be improved.
        found[f"job {job['id']}"] = job
    listed = sched("events", "--limit", 1000)
    for topic in {*OutboxEvent.objects.filter(topic__startswith="sched.job.").values_list("topic", flat=True)}:
        listed += sched("events", "--limit", 1000, "--topic", topic)
    events = {event["id"]: event for event in listed}
    for row in OutboxEvent.objects.order_by("id"):
        found[f"event {row.id}"] = events[row.id] | {"steps": row.steps}
    for row in ParkedNotification.objects.order_by("id"):
        found[f"notification {row.id}"] = {name: getattr(row, name) for name in _NOTIFICATION.split()}
    return json.loads(json.dumps(found, default=str))


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in read().items()) + "\n}")
