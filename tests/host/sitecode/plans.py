"""A site's model with a schedule, and no serializer."""

from django.db import models

from django_durable_sched.fields import ScheduleField


class Plan(models.Model):
    schedule = ScheduleField()

    def __str__(self):
        return str(self.schedule)
