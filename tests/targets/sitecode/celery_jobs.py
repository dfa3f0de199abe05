from celery import Celery

from django_durable_sched import outbox, targets

app = Celery("site")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
outbox.handler("celery.*", max_attempts=100, backoff=0.2)(targets.celery(app))
