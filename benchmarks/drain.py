"""Run N no-op events in one worker process."""

from benchmarks import ours
from django_durable_sched import outbox


def drain(topic, n, work, processes=1, publish=None, settle=None):
    from django_durable_sched.models import OutboxEvent
    from django_durable_sched.store import database
    from django_durable_sched.store.survey import survey

    last = OutboxEvent.objects.order_by("id").last()
    events = OutboxEvent.objects.filter(topic=topic, id__gt=last.id if last else 0)

    def unfinished():
        running = "SELECT 1 FROM durable_sched_outboxevent WHERE state = 'running' ORDER BY worker LIMIT 1"
        now, groups = survey(database(), [topic])
        return any(group.run_at <= now for group in groups) or ours.sql(running)

    with ours.scheduler("--only", "worker", "--processes", processes, workers=processes) as node:
        if settle:
            settle()
        publish = publish or (lambda: outbox.publish_many(topic, ({"i": i} for i in range(n))))
        seconds = ours.timed(node, publish, unfinished)
        ours.emit_rate(work, n, seconds, node, events.filter(state="done", attempts=1).count())


if __name__ == "__main__":
    drain("noop", ours.set_up(20_000), "drain")
