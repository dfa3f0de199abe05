from django_durable_sched import jobs, outbox
from django_durable_sched.schedules import Every


@outbox.handler("noop")
def noop(event):
    pass


@jobs.scheduled(Every(seconds=1), name="often")
def often(event):
    pass
