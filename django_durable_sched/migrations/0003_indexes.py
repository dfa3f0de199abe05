from django.db import migrations, models
from django.db.models import Q

from ._online import AddIndexConcurrently


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("durable_sched", "0002_columns")]

    operations = [
        AddIndexConcurrently(
            "outboxevent",
            models.Index(
                fields=["topic", "queue", "app", "alone", "priority", "tenant", "run_at", "id"],
                condition=Q(state="pending", turn__lt=1, attempts__gte=0),
                name="sched_event_lane",
            ),
        ),
        AddIndexConcurrently(
            "outboxevent",
            models.Index(
                fields=["expires_at"],
                condition=Q(state="pending", expires_at__isnull=False, begun=None),
                name="sched_event_expiry",
            ),
        ),
        AddIndexConcurrently(
            "outboxevent", models.Index(fields=["topic", "id"], condition=Q(id__gt=0), name="sched_event_topic")
        ),
        AddIndexConcurrently(
            "outboxevent",
            models.Index(fields=["tenant", "id"], condition=Q(id__gt=0, tenant__gt=""), name="sched_event_tenant"),
        ),
        AddIndexConcurrently(
            "outboxevent",
            models.Index(
                fields=["parent", "gather_id", "finished_at"],
                condition=Q(parent__isnull=False),
                name="sched_event_children",
            ),
        ),
        AddIndexConcurrently(
            "outboxevent",
            models.Index(fields=["id"], condition=Q(unsettled=1), name="sched_event_unsettled"),
        ),
        AddIndexConcurrently(
            "parkednotification",
            models.Index(fields=["tenant", "id"], condition=Q(id__gt=0, tenant__gt=""), name="sched_note_tenant"),
        ),
        AddIndexConcurrently(
            "outboxevent",
            models.Index(fields=["expected_by"], condition=Q(expected_by__isnull=False), name="sched_event_expected"),
        ),
    ]
