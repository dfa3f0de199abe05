"""Results, progress and the current event."""

from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_durable_sched import outbox, signals
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.outbox import results
from tests.support.stories import reloaded
from tests.testapp.models import Ledger

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("value", [None, 0, "", "null", {"a": [1, '\\"é']}])
@pytest.mark.parametrize("how", ["plain", "atomic", "async", "signalled"])
def test_a_result_is_kept(sim, how, value, request):
    async def later(event):
        return event.payload

    outbox.handler("add", keep_result=True, atomic=how == "atomic")(later if how == "async" else lambda e: e.payload)
    if how == "signalled":
        signals.event_done.connect(receiver := lambda **kwargs: None)
        request.addfinalizer(lambda: signals.event_done.disconnect(receiver))
    event = outbox.publish("add", value)

    sim.drain()

    assert (reloaded(event).state, reloaded(event).result, results.wait(event.id, 0)) == ("done", value, value)


def test_a_result_costs_no_statement_and_is_only_kept_when_asked_for(sim):
    outbox.handler("kept", keep_result=True)(lambda event: 7)
    outbox.handler("dropped")(lambda event: object())
    sim.drain()
    seen = {}
    for topic in ("kept", "dropped"):
        event = outbox.publish(topic)
        with CaptureQueriesContext(connection) as queries:
            sim.drain()
        seen[topic] = reloaded(event).result, len(queries)

    assert seen == {"kept": (7, len(queries)), "dropped": (None, len(queries))}


def test_a_result_that_cannot_be_kept_is_dead_at_once_and_rolls_back(sim):
    outbox.handler("add", keep_result=True, atomic=True)(lambda event: Ledger.objects.create())
    event = outbox.publish("add")

    sim.drain()

    assert (reloaded(event).state, reloaded(event).attempts, Ledger.objects.count()) == ("dead", 1, 0)
    assert "its result cannot be kept" in reloaded(event).reason
    with pytest.raises(outbox.EventFailed, match="is dead: its handler ran to the end"):
        results.wait(event.id, 0)


def test_progress_shows_at_once_is_cheap_and_its_last_value_stays(sim):
    seen = []

    @outbox.handler("export")
    def export(event):
        event.progress(0)
        seen.append(outbox.find().get().progress)
        for n in range(1, 100_001):
            event.progress(n, 100_000)
        event.progress(Decimal("1.5"), 2.0, "<b>\0")

    event = outbox.publish("export")
    with CaptureQueriesContext(connection) as queries:
        sim.drain()

    assert seen == [{"done": 0, "total": None, "note": ""}]
    assert reloaded(event).progress == {"done": 1.5, "total": 2.0, "note": "<b>\ufffd"}
    assert len(queries) < 100


def test_a_failure_keeps_its_progress_until_an_operator_retries(sim):
    @outbox.handler("export")
    def export(event):
        event.progress(1), event.progress(2, 3)
        raise outbox.Abort("the disk is full")

    event = outbox.publish("export")
    sim.drain()

    assert reloaded(event).progress == {"done": 2, "total": 3, "note": ""}
    assert outbox.retry(event.id).progress is None


@pytest.mark.parametrize("done", [-1, "3", None, True, float("nan"), float("inf"), Decimal("NaN"), 10**30])
def test_progress_must_be_a_number(sim, done):
    outbox.handler("export")(lambda event: event.progress(done))
    outbox.publish("export")

    with pytest.raises(InvalidInput, match="done must be a number"):
        sim.drain()


def test_the_current_event_is_the_one_being_handled(sim):
    outbox.handler("who", keep_result=True)(lambda event: outbox.current_event() is event)
    event = outbox.publish("who")

    sim.drain()

    assert (reloaded(event).result, outbox.current_event()) == (True, None)


def test_waiting_is_refused_in_a_handler_and_in_the_publishing_transaction(sim):
    event = outbox.publish("wait")
    with pytest.raises(InvalidInput, match="inside this transaction"):
        results.wait(event.id, 30)

    outbox.handler("wait")(lambda event: results.wait(event.id, 30))
    with pytest.raises(InvalidInput, match="gather"):
        sim.drain()
