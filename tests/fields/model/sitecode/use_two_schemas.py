from django.core import serializers
from django.db import connection, transaction
from django_tenants.utils import schema_context
from siteapp.models import Notice, Report

from django_durable_sched.fields import sync_jobs
from django_durable_sched.schedules import Daily

with connection.schema_editor() as editor:
    editor.create_model(Notice)
for schema, hour in (("acme", "09:00"), ("globex", "17:00")):
    with schema_context(schema):
        with connection.schema_editor() as editor:
            editor.create_model(Report)
        for _ in range(2):
            Report.objects.create(schedule=Daily(hour))
        Notice(pk=1, schedule=Daily(hour)).save()

with schema_context("acme"):
    Report.objects.get(pk=2).delete()
    print(sync_jobs(Report.objects.all()), Report.objects.get().schedule_job.tenant)
with transaction.atomic(), schema_context("globex"):
    next(serializers.deserialize("json", serializers.serialize("json", [Report(3, Daily("12:00"))]))).save()
print(connection.schema_name)
