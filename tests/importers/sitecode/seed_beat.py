import uuid

from django.utils import timezone
from django_celery_beat.models import ClockedSchedule, CrontabSchedule, IntervalSchedule, PeriodicTask, SolarSchedule
from kombu.utils.json import dumps


def row(name, *args, **columns):
    PeriodicTask.objects.create(name=name, task="siteapp.tasks.record", args=dumps(args), **columns)


row("nightly report", crontab=CrontabSchedule.objects.create(minute="0", hour="3", timezone="Europe/Berlin"))
row("lights", enabled=False, solar=SolarSchedule.objects.create(event="sunset", latitude=1, longitude=2))
row("once", "once", one_off=True, clocked=ClockedSchedule.objects.create(clocked_time=timezone.now()))
row("often", uuid.UUID(int=1), interval=IntervalSchedule.objects.create(every=1, period="seconds"))
