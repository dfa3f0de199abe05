import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import django_durable_sched.fields


class Migration(migrations.Migration):
    dependencies = [
        ("shop", "0002_price_list"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Statement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("schedule", django_durable_sched.fields.ScheduleField(blank=True, null=True)),
                (
                    "customer",
                    models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL),
                ),
            ],
        ),
    ]
