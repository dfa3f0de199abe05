from tests.upgrades.ledger import note

try:
    from django.tasks import task
except ImportError:  # Django 5.2
    from django_tasks import task


@task
def echo(label):
    note(label)
    return {"echo": label}
