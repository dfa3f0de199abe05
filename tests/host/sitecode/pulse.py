from django_durable_sched import jobs
from django_durable_sched.schedules import Every
from tests.testapp.models import Ledger


@jobs.scheduled(Every(seconds=1), name="pulse", atomic=True)
def pulse(event):
    Ledger.objects.create(label=event.period)
