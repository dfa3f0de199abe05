from django.db import migrations, models

from ..models.fields import NameField, UTCDateTimeField
from ._online import LockTables


class Migration(migrations.Migration):
    """Each column may be null or has a default in the database, so that the last release can still insert rows."""

    dependencies = [("durable_sched", "0001_initial")]

    operations = [
        LockTables("node", "parkednotification"),
        migrations.CreateModel(
            "Application",
            [
                ("name", NameField(max_length=200, primary_key=True, serialize=False)),
                ("keep_finished", models.DurationField()),
                ("keep_dead", models.DurationField()),
                ("pruned_until", UTCDateTimeField(null=True)),
            ],
            {"default_permissions": ()},
        ),
        migrations.AddField("node", "connections", models.IntegerField(db_default=0, default=0)),
        migrations.AddField("node", "short_of_connections", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("node", "unrenewed", models.JSONField(null=True)),
        migrations.AddField(
            "parkednotification",
            "app",
            NameField(blank=True, db_default="", default="", max_length=200, verbose_name="application"),
        ),
    ]
