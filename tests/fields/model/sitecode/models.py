from django.db import models

from django_durable_sched.fields import ScheduleField


class Report(models.Model):
    schedule = ScheduleField("work")

    def __str__(self):
        return str(self.schedule)


class Notice(models.Model):
    """Shared: its table is in the public schema."""

    schedule = ScheduleField("work")

    class Meta:
        app_label = "testapp"

    def __str__(self):
        return str(self.schedule)
