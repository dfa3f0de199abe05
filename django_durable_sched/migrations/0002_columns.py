from django.db import migrations, models
from django.db.models import Q

from ..models.fields import NameField, UTCDateTimeField
from ._online import LockTables


class Migration(migrations.Migration):
    """Each column may be null or has a default in the database, so that the last release can still insert rows."""

    dependencies = [("durable_sched", "0001_initial")]

    operations = [
        LockTables("job", "outboxevent", "parkednotification", "node"),
        migrations.CreateModel(
            "Application",
            [
                ("name", NameField(max_length=200, primary_key=True, serialize=False)),
                ("keep_finished", models.DurationField()),
                ("keep_dead", models.DurationField()),
                ("pruned_until", UTCDateTimeField(null=True)),
                ("check_at", UTCDateTimeField(null=True)),
                ("mail_at", UTCDateTimeField(null=True)),
                ("ping_at", UTCDateTimeField(null=True)),
                ("failed_checks", models.IntegerField(default=0)),
                ("unhealthy", models.BooleanField(default=False)),
            ],
            {"default_permissions": ()},
        ),
        migrations.CreateModel(
            "PauseRule",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("app", NameField(blank=True, max_length=200)),
                ("queue", models.CharField(max_length=200, null=True)),
                ("topic", models.CharField(max_length=200, null=True)),
                ("tenant", models.CharField(max_length=200, null=True)),
                ("since", UTCDateTimeField()),
                ("actor", models.CharField(blank=True, max_length=200)),
            ],
            {"default_permissions": ()},
        ),
        migrations.CreateModel(
            "RateWindow",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("tenant", NameField(blank=True, max_length=200)),
                ("starts", models.TextField()),
                ("expires_at", UTCDateTimeField()),
            ],
            {
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("name", "tenant"), name="sched_rate_name")],
            },
        ),
        migrations.CreateModel(
            "Cancellation",
            [("event_id", models.BigIntegerField(primary_key=True, serialize=False)), ("reason", models.TextField())],
            {"default_permissions": ()},
        ),
        migrations.CreateModel(
            "StepRow",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "event",
                    models.ForeignKey(
                        "durable_sched.outboxevent",
                        models.DO_NOTHING,
                        related_name="+",
                        db_constraint=False,
                        db_index=False,
                    ),
                ),
                ("name", NameField(max_length=200)),
                ("kind", models.CharField(max_length=10)),
                ("state", models.CharField(max_length=10)),
                ("value", models.TextField(null=True)),
                ("tenant", NameField(blank=True, max_length=200)),
                ("key", NameField(blank=True, max_length=200)),
                ("until", UTCDateTimeField(null=True)),
                ("child_ids", models.TextField(null=True)),
                ("total", models.IntegerField(db_default=0, default=0)),
                ("finished", models.IntegerField(db_default=0, default=0)),
                ("created_at", UTCDateTimeField()),
            ],
            {
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("event", "name"), name="sched_step_name")],
                "indexes": [
                    models.Index(fields=["id"], condition=Q(state="unsettled"), name="sched_step_unsettled"),
                    models.Index(
                        fields=["tenant", "key", "until"],
                        condition=Q(state="waiting", kind="wait"),
                        name="sched_step_key",
                    ),
                    models.Index(fields=["id"], condition=Q(state="waiting", kind="gather"), name="sched_step_gather"),
                ],
            },
        ),
        migrations.CreateModel(
            "Resolution",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("tenant", NameField(blank=True, max_length=200)),
                ("key", NameField(max_length=200)),
                ("value", models.TextField()),
                ("resolved_at", UTCDateTimeField()),
                ("unsettled", models.SmallIntegerField(null=True)),
            ],
            {
                "default_permissions": (),
                "constraints": [models.UniqueConstraint(fields=("tenant", "key"), name="sched_key_name")],
                "indexes": [
                    models.Index(fields=["id"], condition=Q(unsettled=1), name="sched_key_unsettled"),
                    models.Index(fields=["resolved_at"], name="sched_key_age"),
                ],
            },
        ),
        migrations.CreateModel(
            "Tally",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", UTCDateTimeField()),
                ("app", NameField(blank=True, max_length=200)),
                ("tenant", NameField(blank=True, max_length=200)),
                ("topic", NameField(max_length=200)),
                ("queue", NameField(max_length=200)),
                ("outcome", models.CharField(max_length=16)),
                ("job_id", models.BigIntegerField(null=True)),
                ("count", models.IntegerField()),
                ("event_id", models.BigIntegerField(null=True)),
                ("runs", models.TextField(db_default="", default="")),
                ("waits", models.TextField(db_default="", default="")),
            ],
            {"default_permissions": ()},
        ),
        migrations.CreateModel(
            "Total",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("span", models.IntegerField()),
                ("everyone", models.BooleanField()),
                ("tenant", NameField(blank=True, max_length=200)),
                ("start", UTCDateTimeField()),
                ("app", NameField(blank=True, max_length=200)),
                ("topic", NameField(max_length=200)),
                ("queue", NameField(max_length=200)),
                ("outcome", models.CharField(max_length=16)),
                ("count", models.BigIntegerField()),
                ("last_at", UTCDateTimeField()),
                *(
                    (f"{what}_{part}", models.BigIntegerField())
                    for what in ("run", "wait")
                    for part in ("sum", *range(8))
                ),
            ],
            {
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(
                        fields=("tenant", "span", "everyone", "start", "app", "topic", "queue", "outcome"),
                        name="sched_total_key",
                    )
                ],
                "indexes": [models.Index(fields=["span", "start"], name="sched_total_age")],
            },
        ),
        migrations.CreateModel(
            "Alert",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("app", NameField(blank=True, max_length=200)),
                ("kind", models.CharField(max_length=16)),
                ("topic", NameField(blank=True, max_length=200)),
                ("job_id", models.BigIntegerField()),
                ("tenant", NameField(blank=True, max_length=200)),
                ("count", models.BigIntegerField(default=0)),
                ("event_ids", models.JSONField(default=list)),
                ("detail", models.TextField(blank=True)),
                ("raised_at", UTCDateTimeField(null=True)),
                ("due_at", UTCDateTimeField(null=True)),
                ("unmailed", models.JSONField(null=True)),
            ],
            {
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("job_id", "topic", "kind", "app"), name="sched_alert_key")
                ],
                "indexes": [
                    models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="sched_alert_due"),
                    models.Index(
                        fields=["raised_at"], condition=Q(unmailed__isnull=False), name="sched_alert_unmailed"
                    ),
                ],
            },
        ),
        migrations.AddField(
            "job", "expect_within", models.DurationField(blank=True, null=True, verbose_name="expected within")
        ),
        migrations.AddField("job", "skips", models.IntegerField(db_default=0, default=0)),
        migrations.AddField("job", "expires", models.DurationField(blank=True, null=True, verbose_name="expires")),
        migrations.AddField("job", "max_runs", models.IntegerField(blank=True, null=True, verbose_name="most runs")),
        migrations.AddField("job", "runs", models.BigIntegerField(db_default=0, default=0, verbose_name="runs")),
        migrations.AddField("job", "owned", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("job", "moved", models.BooleanField(db_default=False, default=False)),
        migrations.AlterField(
            "job",
            "overlap",
            models.CharField(
                choices=[
                    ("allow", "run beside it"),
                    ("skip", "skip this run"),
                    ("queue", "wait behind it"),
                    ("replace", "replace it, unless it has started"),
                ],
                default="allow",
                max_length=10,
                verbose_name="overlap",
            ),
        ),
        migrations.AddField(
            "outboxevent", "expires_at", UTCDateTimeField(blank=True, null=True, verbose_name="expires")
        ),
        migrations.AddField("outboxevent", "begun", models.BooleanField(blank=True, null=True)),
        migrations.AddField("outboxevent", "debounce_until", UTCDateTimeField(blank=True, null=True)),
        migrations.AddField(
            "outboxevent", "progress", models.JSONField(blank=True, null=True, verbose_name="progress")
        ),
        migrations.AddField(
            "outboxevent",
            "parent",
            models.ForeignKey(
                "durable_sched.outboxevent",
                models.DO_NOTHING,
                null=True,
                blank=True,
                related_name="children",
                db_constraint=False,
                db_index=False,
            ),
        ),
        migrations.AddField("outboxevent", "gather_id", models.BigIntegerField(blank=True, null=True)),
        migrations.AddField("outboxevent", "gathers", models.BooleanField(blank=True, null=True)),
        migrations.AddField("outboxevent", "counted", models.BooleanField(blank=True, null=True)),
        migrations.AddField("outboxevent", "unsettled", models.SmallIntegerField(blank=True, null=True)),
        migrations.AddField("outboxevent", "batch_limit", models.SmallIntegerField(blank=True, null=True)),
        migrations.AddField("node", "format", models.IntegerField(db_default=1, default=2)),
        migrations.AddField(
            "outboxevent", "output", models.TextField(blank=True, db_default="", default="", verbose_name="output")
        ),
        migrations.AddField("outboxevent", "expected_by", UTCDateTimeField(blank=True, null=True)),
        migrations.AddField("node", "failing", models.JSONField(null=True)),
        migrations.AddField("node", "connections", models.IntegerField(db_default=0, default=0)),
        migrations.AddField("node", "short_of_connections", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("node", "unrenewed", models.JSONField(null=True)),
        migrations.AddField(
            "parkednotification",
            "app",
            NameField(blank=True, db_default="", default="", max_length=200, verbose_name="application"),
        ),
    ]
