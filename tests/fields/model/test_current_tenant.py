"""A row's job takes its tenant from the row alone, whoever saves it."""

import pytest

from django_durable_sched import jobs
from django_durable_sched.fields import sync_jobs
from django_durable_sched.task_backend import task
from tests.tenants.context import activate

from .helpers import FIVE, NINE
from .reports.models import Digest, Report

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _current_tenant(settings):
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"CURRENT_TENANT": "tests.tenants.context.current"}


def send(key):
    pass


@pytest.mark.parametrize("is_task", [False, True])
@pytest.mark.parametrize(("model", "field", "tenant"), [(Report, "schedule", ""), (Digest, "evening", "0")])
def test_a_save_as_another_tenant_neither_moves_nor_doubles_the_job(monkeypatch, model, field, tenant, is_task):
    if is_task:
        monkeypatch.setattr(model._meta.get_field(field), "topic", task(send))
    with activate("acme"):
        row = model.objects.create(**{field: NINE})
    first = jobs.find().get()

    with activate("globex"):
        setattr(row, field, FIVE)
        row.save()

        assert sync_jobs(model.objects) == 0
        assert getattr(row, f"{field}_job") == first
        assert [(job.id, job.tenant, job.schedule) for job in jobs.find()] == [(first.id, tenant, FIVE)]
        row.delete()
    assert not jobs.find().exists()
