from django.db import migrations, models
from django.db.models import Q

from ._online import AddIndexConcurrently, AddUniqueConcurrently, RemoveIndexConcurrently, RemoveUniqueConcurrently


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("durable_sched", "0004_columns")]

    operations = [
        RemoveIndexConcurrently("outboxevent", "sched_event_ready"),
        RemoveIndexConcurrently("outboxevent", "sched_event_lane"),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveField("outboxevent", "alone"),
                migrations.AddField(
                    "outboxevent", "isolated", models.BooleanField(db_column="alone", db_default=False, default=False)
                ),
            ]
        ),
        AddIndexConcurrently(
            "outboxevent",
            models.Index(
                fields=["topic", "queue", "app", "isolated", "priority", "tenant", "run_at", "id"],
                condition=Q(state="pending", turn=0),
                name="sched_event_pending",
            ),
        ),
        AddUniqueConcurrently(
            "outboxevent",
            models.UniqueConstraint(
                fields=("tenant", "ordering_key"),
                condition=Q(ordering_key__gt="", turn=0, state__in=["pending", "running"]),
                name="sched_event_first",
            ),
        ),
        RemoveUniqueConcurrently("outboxevent", "sched_event_front"),
        AddIndexConcurrently(
            "steprow", models.Index(fields=["id"], condition=Q(state="dirty"), name="sched_step_dirty")
        ),
        RemoveIndexConcurrently("steprow", "sched_step_unsettled"),
    ]
