import pytest
from asgiref.sync import async_to_sync

from django_durable_sched import outbox
from django_durable_sched.models import OutboxEvent
from tests.testapp.models import Ledger

from . import ours
from .conftest import of_the_framework

pytestmark = pytest.mark.django_db


@pytest.fixture
def immediate(settings):
    settings.TASKS = of_the_framework("immediate.ImmediateBackend")


@pytest.fixture
def dummy(settings):
    settings.TASKS = of_the_framework("dummy.DummyBackend")
    return ours.add.get_backend()


@pytest.mark.parametrize("add", [ours.add, ours.add_async], ids=["sync", "async"])
def test_it_runs_at_once_with_a_stand_in_for_its_event(immediate, add):
    result = add.using(tenant="acme", key="k", expires=1).enqueue(1, 2)
    assert (result.wait_result(0), async_to_sync(result.await_result)(0), result.event_id) == (3, 3, None)
    assert async_to_sync(add.aenqueue)(4).wait_result(0) == 4
    assert (Ledger.objects.get(value=3).label, outbox.current_event()) == ("acme", None)
    assert not OutboxEvent.objects.exists()


def test_a_failure_is_not_retried_and_waiting_raises_it(immediate):
    result = ours.fail_twice.enqueue("later")
    with pytest.raises(outbox.EventFailed, match="RetryLater: retry after 1 s") as caught:
        result.wait_result(5)
    assert (result.attempts, caught.value.errors[0]["type"]) == (1, result.errors[0].exception_class_path)


def test_a_task_that_will_never_run_is_not_waited_for(dummy):
    result = ours.add.enqueue(1)
    assert dummy.results == [result] == [ours.add.get_result(result.id)]
    with pytest.raises(TimeoutError, match="DummyBackend"):
        result.wait_result(None)


def test_a_backend_that_keeps_results_is_asked_until_the_end_or_the_timeout(dummy, monkeypatch):
    monkeypatch.setattr(type(dummy), "supports_get_result", True)
    result = ours.add.enqueue(1)
    with pytest.raises(TimeoutError):
        result.wait_result(0)
    object.__setattr__(dummy.results[0], "status", "SUCCESSFUL")
    object.__setattr__(dummy.results[0], "_return_value", 1)
    assert result.wait_result(30) == 1


def test_a_direct_call_has_a_stand_in_too(durable):
    assert (ours.add.call(1), async_to_sync(ours.add_async.using(tenant="acme").acall)(2)) == (1, 2)
    assert Ledger.objects.get(value=2).label == "acme"
