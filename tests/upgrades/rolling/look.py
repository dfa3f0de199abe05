"""What an operator and a web process can read afterwards, printed as JSON."""

import json

from django_durable_sched.models import OutboxEvent
from tests.upgrades.readings import sched
from tests.upgrades.rolling import tasks

if __name__ == "__main__":
    enqueued = OutboxEvent.objects.filter(topic__startswith="sched.task.")
    seen = {
        "results": sorted(tasks.echo.get_result(str(event.uid)).return_value["echo"] for event in enqueued),
        "dead": sorted(event["payload"] for event in sched("events", "--state", "dead")),
        "declared priority": {job["name"]: job["priority"] for job in sched("list")}["declared"],
    }
    print(json.dumps(seen))
