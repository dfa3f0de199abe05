"""Children: publishing them, their results, repair, cancelling and pruning."""

import pytest

from django_durable_sched import outbox
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.models import OutboxEvent
from django_durable_sched.outbox import Call, _waits
from django_durable_sched.store import database
from django_durable_sched.store.workflows import children
from tests.support.engine import claim
from tests.support.stories import reloaded, states


def parent(function, *, topic="parent", **options):
    outbox.handler(topic, keep_result=True)(function)
    return outbox.publish(topic, **options)


@pytest.mark.parametrize("is_async", [False, True])
def test_results_come_in_the_order_of_the_calls_and_the_parent_wakes_once(sim, squares, is_async):
    calls = [Call("square", n, delay=delay) for n, delay in [(1, 30), (2, 10), (3, 20)]]

    async def agather(event):
        return [await event.agather("none", []), await event.agather("all", calls)]

    event = parent(agather if is_async else lambda event: [event.gather("none", []), event.gather("all", iter(calls))])
    sim.advance(seconds=20)
    assert reloaded(event).progress == {"done": 2, "total": 3, "note": "all"}
    assert [str(each) for each in outbox.why_waiting(event.id)] == [
        "At “all” it waits for its children: 2 of 3 have finished."
    ]

    sim.outage(seconds=10)
    assert sim.drain() == 2
    assert (reloaded(event).result, event.attempts, squares.ran) == ([[], [1, 4, 9]], 1, [2, 3, 1])
    assert event.progress == {"done": 3, "total": 3, "note": "all"}
    assert [(child.result, child.parent) for child in event.children.order_by("id")] == [(n, event) for n in (1, 4, 9)]


def test_children_inherit_unless_their_call_says_otherwise(sim):
    outbox.handler("child")(lambda event: object())
    own = {"tenant": "", "project": "", "queue": "default", "priority": 0}
    inherited = {"tenant": "acme", "project": "shop", "queue": "mail", "priority": 4}
    event = parent(lambda event: event.gather("all", [Call("child"), Call("child", **own)]), **inherited)

    sim.drain()

    assert list(event.children.order_by("id").values(*own)) == [inherited, own]
    assert reloaded(event).result == [None, None]  # not JSON


@pytest.mark.parametrize("how", ["dead", "cancelled", "missed", "deleted"])
def test_a_child_that_is_not_done_fails_in_its_place(sim, squares, how):
    def flow(event):
        calls = [Call("square", 2), Call("square", 3, delay=60, expires=1 if how == "missed" else None)]
        first, second = event.gather("all", calls, return_exceptions=True)
        return first, second.event_id, second.state

    event = parent(flow)
    squares.broken.add(3)
    sim.drain()
    child = event.children.latest("id")
    if how == "cancelled":
        outbox.cancel(child.id)
    elif how == "deleted":
        OutboxEvent.objects.filter(id=child.id).delete()
    elif how == "missed":
        sim.outage(minutes=2)
    sim.advance(minutes=2)

    assert reloaded(event).result == [4, child.id, how]


def test_a_month_later_a_retry_goes_on_from_the_grandchild_that_died(sim, squares):
    steps = []

    @outbox.handler("middle")
    def middle(event):
        return sum(event.gather("squares", squares.calls(*event.payload)))

    def flow(event):
        event.step("first", lambda: steps.append("first"))
        sums = event.gather("middles", [Call("middle", [1, 2]), Call("middle", [3, 4])])
        return event.step("last", lambda: steps.append("last") or sums)

    event = parent(flow)
    squares.broken.add(4)
    sim.advance(days=31)
    assert (reloaded(event).state, event.attempts, states()) == ("dead", 1, {"dead": 3, "done": 2})
    assert event.reason.endswith("is dead: 4 is broken")
    assert event.errors[0]["type"] == "django_durable_sched.outbox.EventFailed"

    squares.broken.clear()
    outbox.retry(event.id)
    sim.drain()

    assert (reloaded(event).result, steps, squares.ran) == ([5, 25], ["first", "last"], [1, 2, 3, 4, 4])
    sim.advance(days=16)
    assert states() == {}


def test_a_retry_counts_the_children_afresh_and_takes_one_that_was_mended_by_hand(sim, squares):
    event = parent(lambda event: event.gather("all", squares.calls(1, 2, 3)))
    squares.broken |= {2, 3}
    sim.drain()
    squares.broken.clear()
    outbox.retry(event.children.latest("id").id)
    sim.drain()
    outbox.pause(topic="square")

    assert outbox.retry_many(outbox.find(topic="parent")) == 1
    sim.drain()
    assert reloaded(event).progress == {"done": 2, "total": 3, "note": "all"}
    outbox.resume(topic="square")
    sim.drain()

    assert (reloaded(event).result, squares.ran) == ([1, 4, 9], [1, 2, 3, 3, 2])


def test_a_later_step_fixes_a_gathers_outcome(sim, squares):
    seen = []

    def flow(event):
        seen.append(str(event.gather("all", squares.calls(1), return_exceptions=True)[0]))
        event.step("report", int)
        raise outbox.Abort("later")

    event = parent(flow)
    squares.broken.add(1)
    sim.drain()
    squares.broken.clear()
    outbox.retry(event.id)
    sim.drain()

    assert (seen, squares.ran) == ([f"event {event.children.get().id} is dead: 1 is broken"] * 2, [1])


@pytest.mark.parametrize("many", [False, True])
def test_cancelling_a_parent_cancels_its_descendants_and_a_retry_brings_them_back(sim, squares, monkeypatch, many):
    monkeypatch.setattr(children, "_AT_ONCE", 2)
    outbox.handler("middle")(lambda event: event.gather("all", squares.calls(1, 2, 3, delay=60)))
    event = parent(lambda event: event.gather("all", [Call("middle"), *squares.calls(4), Call("slow")]))
    sim.drain()
    outbox.handler("slow")(lambda event: "slow")
    [running] = claim(database(), ["slow"])

    assert outbox.cancel_many(outbox.find(topic="parent")) if many else outbox.cancel(event.id)
    sim.advance(minutes=5)  # long enough for the running one to be rescued
    assert (states(), squares.ran) == ({"cancelled": 6, "done": 1}, [4])
    assert OutboxEvent.objects.get(id=running.id).reason == "its parent was cancelled"

    outbox.retry(event.id)
    sim.drain()
    assert (reloaded(event).result, squares.ran) == ([[1, 4, 9], 16, "slow"], [4, 1, 2, 3])


def test_a_child_is_kept_while_its_parent_waits_for_another(sim, squares):
    event = parent(lambda event: event.gather("all", [Call("square", 1), Call("square", 2, delay=40 * 86400)]))

    sim.advance(days=40)

    assert reloaded(event).result == [1, 4]


def test_children_nest_to_a_depth_of_32(lenient_sim):
    outbox.handler("deeper", max_attempts=1)(lambda event: event.gather("one", [Call("deeper")]))
    outbox.publish("deeper")

    lenient_sim.drain()

    assert states() == {"dead": 33}
    assert "more than 32 deep" in outbox.find().first().reason


@pytest.mark.parametrize(
    ("calls", "complaint"),
    [
        ([Call("t", key="k")], "has key"),
        ([Call("t", debounce=outbox.Debounce("k"))], "has debounce"),
        ([Call("t", ordering_key="line")], "would wait for ever"),
        ([Call("t")] * 3, "has over 3 calls"),
        ([print], "must be an outbox.Call"),
    ],
)
def test_a_bad_call_publishes_no_child(sim, monkeypatch, calls, complaint):
    monkeypatch.setattr(_waits, "MOST_CHILDREN", 3)
    outbox.handler("middle")(lambda event: event.gather("all", [Call("t"), *calls]))
    parent(lambda event: event.gather("one", [Call("middle")]), ordering_key="line")

    with pytest.raises(InvalidInput, match=complaint):
        sim.drain()

    assert not outbox.find(topic="t").exists()


@pytest.mark.parametrize(("count", "state"), [(16, "done"), (17, "dead")])
def test_results_may_be_16_mib_in_all(sim, count, state):
    outbox.handler("large")(lambda event: "x" * 1_000_000)
    event = parent(lambda event: len(event.gather("all", [Call("large")] * count)))

    sim.drain()

    assert reloaded(event).state == state
    assert ("over 16 MiB" in event.reason) == (state == "dead")


def test_a_childs_result_that_is_too_large_is_not_passed_off_as_none(sim):
    outbox.handler("large")(lambda event: "x" * 2**21)
    event = parent(lambda event: event.gather("all", [Call("large")]))

    sim.drain()

    assert (reloaded(event).state, "larger than 1 MiB" in event.reason) == ("dead", True)


def test_steps_that_make_the_calls_do_not_stand_in_the_way_of_repair(sim, squares):
    event = parent(lambda event: event.gather("all", (Call("square", event.step(n, lambda: 2)) for n in "ab")))
    squares.broken.add(2)
    sim.drain()
    squares.broken.clear()
    outbox.retry(event.id)

    sim.drain()

    assert reloaded(event).result == [4, 4]
