from django.db import models
from django_tenants.models import DomainMixin, TenantMixin

from django_durable_sched.fields import ScheduleField


class Customer(TenantMixin):
    auto_create_schema = False

    class Meta:
        app_label = "testapp"  # which is shared only


class Domain(DomainMixin):
    class Meta:
        app_label = "testapp"


class Report(models.Model):
    owner = models.TextField()
    schedule = ScheduleField("report")

    def __str__(self):
        return self.owner


class Visit(models.Model):
    """Some code has run. The public schema has this table too, so that a stray row shows."""

    what = models.TextField()
    meant_for = models.TextField()
    connection_said = models.TextField()
    backend = models.IntegerField()

    def __str__(self):
        return self.what
