from django.db import models

from django_durable_sched.models import Job, OutboxEvent, ParkedNotification


class Invoice(models.Model):
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    event = models.ForeignKey(OutboxEvent, models.SET_NULL, null=True, to_field="uid")
    owner = models.ForeignKey(OutboxEvent, models.CASCADE, null=True, related_name="+")
    loose = models.ForeignKey(OutboxEvent, models.PROTECT, null=True, related_name="+", db_constraint=False)
    notes = models.ManyToManyField(ParkedNotification)

    sealed = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.CheckConstraint(condition=models.Q(sealed=False) | models.Q(event__isnull=False), name="sealed")
        ]

    def __str__(self):
        return str(self.pk)
