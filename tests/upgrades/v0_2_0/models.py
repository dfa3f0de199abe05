from django.db import models

from django_durable_sched.fields import ScheduleField


class Report(models.Model):
    customer = models.CharField(max_length=20)
    schedule = ScheduleField("report", tenant="customer")

    class Meta:
        app_label = "v0_2_0"  # The tests that go on with its rows do not install the app.

    def __str__(self):
        return self.customer
