"""No workflow is stuck in silence, and one that loops stays small."""

from datetime import timedelta

from django_durable_sched import health, outbox
from django_durable_sched.models import OutboxEvent, Resolution
from django_durable_sched.outbox import Call
from tests.support.stories import reloaded

DAY = timedelta(days=1)


def rings():
    return [problem for problem in health.check().problems if "ring" in problem]


def is_stuck(event):
    return any(each.stuck for each in outbox.why_waiting(event.id) if each.code in ("children", "ordering_key"))


def test_workflows_that_wait_in_a_ring_are_stuck_until_one_is_cancelled(sim, squares):
    @outbox.handler("transfer")
    def transfer(event):
        event.sleep("until both have begun", 1)
        event.gather("credit", [Call("through", event.payload)])

    outbox.handler("through")(lambda event: event.gather("it", squares.calls(1, ordering_key=event.payload)))
    one, two = (outbox.publish("transfer", to, ordering_key=key) for key, to in ("ab", "ba"))
    behind = outbox.publish("square", 2, ordering_key="a")
    sim.advance(hours=1)

    assert all(map(is_stuck, [one, two, behind, *outbox.find(topic="square")]))
    assert f"{one.id}, {two.id}" in rings()[0]
    assert not [problem for problem in health.check(tenant="another").problems if "ring" in problem]

    outbox.cancel(one.id)
    sim.advance()
    assert (reloaded(two).state, rings()) == ("done", [])


def test_a_long_chain_is_no_ring(sim, squares):
    outbox.handler("holder")(lambda event: event.gather("it", squares.calls(1, delay=DAY)))
    outbox.handler("transfer")(lambda event: event.gather("credit", squares.calls(1, ordering_key="b")))
    outbox.publish("holder", ordering_key="b")
    event = outbox.publish("transfer", ordering_key="a")

    sim.advance(hours=1)

    assert (is_stuck(event), rings()) == (False, [])


def test_hurry_moves_a_workflow_whose_wait_was_removed(sim):
    waits = ["approval"]

    @outbox.handler("order")
    def order(event):
        for name in waits:
            event.wait_for(name, name)
        event.sleep("nap", DAY)

    event = outbox.publish("order")
    sim.advance()
    waits.clear()

    assert outbox.hurry(outbox.find()) == 1
    sim.advance()

    assert [reason.code for reason in outbox.why_waiting(event.id)] == ["sleep"]
    sim.advance(days=2)
    assert (reloaded(event).state, [step.name for step in outbox.steps(event.id)]) == ("done", ["nap"])


def test_hurry_cuts_no_wait_short(sim, squares):
    @outbox.handler("order")
    def order(event):
        event.sleep("sleep", DAY)
        event.wait_for("key", "one")
        event.wait_for_any("any", ["two"])
        event.gather("children", squares.calls(1, delay=DAY))

    event = outbox.publish("order")
    ends = [lambda: sim.advance(days=1), lambda: outbox.resolve("one"), lambda: outbox.resolve("two")]
    for code, end in zip(["sleep", "key", "key", "children"], [*ends, ends[0]], strict=True):
        sim.advance()
        outbox.hurry(outbox.find(topic="order"))
        sim.advance()
        assert [reason.code for reason in outbox.why_waiting(event.id)] == [code]
        end()

    assert reloaded(event).state == "done"


def test_children_keep_their_times_through_a_cancel_and_a_retry(sim, squares):
    outbox.handler("order")(lambda event: event.gather("all", squares.calls(1, delay=DAY)))
    event = outbox.publish("order")
    for _ in range(2):
        sim.advance(hours=1)
        outbox.cancel(event.id)
        outbox.retry(event.id)

    sim.advance(hours=1)
    assert squares.ran == []
    sim.advance(days=1)
    assert (reloaded(event).state, squares.ran) == ("done", [1])


def test_retrying_the_child_that_failed_revives_its_ancestors_and_no_sibling(sim, squares):
    outbox.handler("top", keep_result=True)(lambda event: event.gather("all", [Call("middle")]))
    outbox.handler("middle", keep_result=True)(lambda event: event.gather("all", squares.calls(1, 2, 3)))
    squares.broken |= {2, 3}
    top = outbox.publish("top")
    sim.advance()
    squares.broken.clear()

    for state, child in zip(["dead", "done"], list(outbox.find(topic="square", state="dead")), strict=True):
        outbox.retry(child.id)
        assert reloaded(top).state == "pending"
        sim.advance()
        assert reloaded(top).state == state

    assert (reloaded(top).result, len(squares.ran)) == ([[1, 4, 9]], 5)


def test_a_workflow_that_died_of_something_else_is_not_revived(sim, squares):
    @outbox.handler("top")
    def top(event):
        event.gather("all", squares.calls(2), return_exceptions=True)
        event.step("later", lambda: None)
        raise outbox.Abort("no")

    squares.broken.add(2)
    event = outbox.publish("top")
    sim.advance()

    outbox.retry(outbox.find(topic="square").get().id)

    assert reloaded(event).state == "dead"


def test_a_loop_keeps_only_its_recent_children(sim, squares):
    @outbox.handler("loop")
    def loop(event):
        for n in range(100):
            assert event.gather(f"work {n}", squares.calls(n)) == [n * n]
            event.sleep(f"rest {n}", DAY)

    event = outbox.publish("loop")

    sim.advance(days=60)

    assert (reloaded(event).state, reloaded(event).errors, len(squares.ran)) == ("pending", [], 61)
    assert OutboxEvent.objects.filter(parent=event.id).count() <= 16


def test_a_far_off_event_keeps_keys_only_if_its_topic_waits_for_them(sim):
    outbox.handler("reminder")(lambda event: None)
    outbox.handler("renewal")(lambda event: event.wait_for("paid", "paid"))
    outbox.publish("renewal", tenant="waiting")
    for topic in ("reminder", "renewal"):
        outbox.publish(topic, tenant=topic, delay=365 * DAY)
        sim.advance(seconds=1)
        outbox.resolve("paid", tenant=topic)

    sim.advance(days=20)

    assert [each.tenant for each in Resolution.objects.all()] == ["renewal"]
