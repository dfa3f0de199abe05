from django_durable_sched import outbox
from tests.testapp.models import Ledger

outbox.handler("work")(lambda event: Ledger.objects.create(label=f"{event.job_name} {event.period}"))
