"""Waiting for whichever of several keys comes first."""

import pytest

from django_durable_sched import outbox, testing
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.models import StepRow
from tests.support.stories import reloaded

KEYS = ("paid", "cancelled")


@pytest.fixture(params=["plain", "async"])
def order(request, sim):
    def plain(event):
        first = event.wait_for_any("answer", KEYS, timeout=3600)
        event.sleep("nap", 7200)
        return first

    async def awaiting(event):
        first = await event.await_for_any("answer", iter(KEYS), timeout=3600)
        await event.asleep("nap", 7200)
        return first

    outbox.handler("order", keep_result=True)(plain if request.param == "plain" else awaiting)
    return outbox.publish("order", tenant="acme")


@pytest.mark.parametrize("waits_first", [True, False])
@pytest.mark.parametrize("keys", [KEYS, KEYS[::-1]])
def test_it_gives_the_key_that_was_resolved_first(sim, order, keys, waits_first):
    outbox.resolve(keys[1], tenant="another")
    if waits_first:
        sim.advance(minutes=5)
        assert "“paid” or “cancelled”" in str(outbox.why_waiting(order.id)[0])

    for key in keys:
        outbox.resolve(key, key.upper(), tenant="acme")
    sim.advance()

    answer, _ = outbox.steps(order.id)
    assert (answer.kind, answer.state, answer.key, answer.keys) == ("wait", "done", keys[0], KEYS)
    sim.advance(hours=3)
    assert (reloaded(order).result, StepRow.objects.count()) == ([keys[0], keys[0].upper()], 2)


def test_once_it_has_timed_out_no_key_changes_that(sim, order):
    sim.advance(hours=2)
    outbox.resolve("paid", tenant="acme")
    outbox.retry(order.id)
    sim.advance(hours=3)

    assert (reloaded(order).state, "timed out" in reloaded(order).reason) == ("dead", True)


@pytest.mark.parametrize("keys", ["paid", [], None, [""], [7], map(str, range(101))])
def test_what_is_no_list_of_keys_is_refused(db, keys):
    with pytest.raises(InvalidInput, match="keys"):
        testing.event().wait_for_any("answer", keys)


def test_it_takes_a_hundred_keys(sim):
    outbox.handler("order", keep_result=True)(lambda event: event.wait_for_any("any", map(str, range(100))))
    event = outbox.publish("order")
    sim.advance()

    outbox.resolve("99")
    sim.advance()

    assert reloaded(event).result == ["99", None]


def test_with_no_worker_it_reads_what_is_resolved(db):
    with pytest.raises(outbox.WaitTimedOut):
        testing.event().wait_for_any("answer", KEYS)
    outbox.resolve("cancelled", 1)

    assert testing.event().wait_for_any("answer", KEYS) == ("cancelled", 1)
