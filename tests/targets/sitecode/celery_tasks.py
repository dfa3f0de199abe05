from celery import shared_task

from tests.testapp.models import Ledger


@shared_task(bind=True, queue="reports")
def report(self, value):
    Ledger.objects.create(label=self.request.id, value=value)
