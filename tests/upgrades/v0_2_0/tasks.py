"""The tasks that have Django's decorator. Those with the package's register a handler, and so are in `jobs`."""

from django_durable_sched import outbox

try:
    from django.tasks import task
except ImportError:  # Django 5.2
    from django_tasks import task


@task
def echo(value):
    return value


@task
def patient(key):
    return outbox.current_event().wait_for("answer", key)
