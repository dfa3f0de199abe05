"""One maintenance task that fails stops no other."""

from datetime import timedelta

from django.db import DataError

from django_durable_sched import notifications, outbox
from django_durable_sched.engine.maintenance import declarations, rescue
from django_durable_sched.engine.maintenance.loop import Maintenance
from django_durable_sched.engine.processes.heartbeat import Heartbeat, new_id
from django_durable_sched.models import OutboxEvent, ParkedNotification
from django_durable_sched.store import database
from django_durable_sched.store.retention import pruning


def test_the_rest_is_done_beside_tasks_that_keep_failing(transactional_db, monkeypatch, caplog):
    def broken(*args, **kwargs):
        raise DataError("it is broken")

    def all_but_events(db, history, *args, prune=pruning.prune):
        yield from broken() if history.model is OutboxEvent else prune(db, history, *args)

    db = database()
    outbox.cancel(outbox.publish("work").id)
    notifications.ack("chat:1", [notifications.send("chat:1", "old").id])
    for model in (OutboxEvent, ParkedNotification):
        model.objects.update(finished_at=db.now() - timedelta(days=15))
    monkeypatch.setattr(rescue, "rescue_expired", broken)
    monkeypatch.setattr(declarations, "review", broken)
    monkeypatch.setattr(pruning, "prune", all_but_events)
    maintenance = Maintenance(db, Heartbeat(db, new_id(), "tick"), lambda: True, lambda: None)

    assert any(maintenance.step() > 0 for _ in range(10))

    assert (OutboxEvent.objects.count(), ParkedNotification.objects.count()) == (1, 0)
    assert [record.args[0] for record in caplog.records if "it is broken" in record.getMessage()] == [
        "Rescue",
        "Syncing declared jobs",
        "Pruning",
    ]
