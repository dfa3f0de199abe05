from django.core.management import call_command
from django_celery_beat.models import CrontabSchedule, IntervalSchedule, PeriodicTask

call_command("migrate")
call_command("migrate", database="jobs")
for name, schedule in {
    "interval": IntervalSchedule.objects.create(every=1, period="hours"),
    "crontab": CrontabSchedule.objects.create(minute="0"),
}.items():
    PeriodicTask.objects.create(name=name, task="t", **{name: schedule})
