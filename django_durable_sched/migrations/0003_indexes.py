from django.db import migrations, models
from django.db.models import Q

from ._online import AddIndexConcurrently


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("durable_sched", "0002_columns")]

    operations = [
        AddIndexConcurrently(
            "outboxevent", models.Index(fields=["topic", "id"], condition=Q(id__gt=0), name="sched_event_topic")
        ),
        AddIndexConcurrently(
            "outboxevent",
            models.Index(fields=["tenant", "id"], condition=Q(id__gt=0, tenant__gt=""), name="sched_event_tenant"),
        ),
    ]
