from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0003_statement")]

    operations = [
        migrations.AddField("order", "token", models.UUIDField(editable=False, null=True)),
        migrations.AddField("order", "event_id", models.BigIntegerField(editable=False, null=True)),
        migrations.AddConstraint(
            "order",
            models.UniqueConstraint(fields=("token", "customer", "product", "quantity"), name="one_order_per_form"),
        ),
    ]
