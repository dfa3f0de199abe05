from tests.upgrades.ledger import note

from . import trouble

try:
    from django.tasks import task
except ImportError:  # Django 5.2
    from django_tasks import task


@task
def add(a, b):
    note(f"add {a} {b}")
    return {"sum": a + b}


@task
def fragile():
    trouble.fail()
    return "mended"


@task
def fatal():
    trouble.crash()
    return "survived"


@task
def withdrawn():
    return "back again"
