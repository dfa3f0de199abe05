"""Tasks under `CURRENT_TENANT`."""

import pytest
from asgiref.sync import async_to_sync

from django_durable_sched import jobs, outbox
from django_durable_sched.models import OutboxEvent
from django_durable_sched.schedules import Daily
from tests.tenants import context

from . import ours


@pytest.fixture(autouse=True)
def _in_acme(durable, sim, settings):
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"CURRENT_TENANT": "tests.tenants.context.current"}
    with context.activate("acme"):
        yield


@pytest.mark.parametrize(("given", "tenant"), [(None, "acme"), ("", ""), (7, "7")])
def test_a_call_has_the_tenant_that_it_was_given_or_the_current_one(given, tenant):
    add = ours.add.using(tenant=given)
    result = add.enqueue(1, 2)
    async_to_sync(add.aenqueue)(1, 2)
    outbox.publish_calls([add.prepare(1, 2)])
    with context.activate("globex"):
        add.get_result(result.id).task.enqueue(1, 2)
    assert list(OutboxEvent.objects.values_list("tenant", flat=True)) == [tenant] * 4
    assert jobs.create("sum", Daily("09:00"), add.prepare(1, 2)).tenant == tenant
    assert async_to_sync(add.acall)(1, 2) == 3
