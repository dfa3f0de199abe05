"""What a step costs, and where it is kept."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_durable_sched import outbox, testing
from django_durable_sched.models import OutboxEvent, StepRow
from tests.support.stories import reloaded


def test_a_late_step_costs_no_more_than_an_early_one_and_a_replay_one_read(sim):
    costs, ran = [], []

    @outbox.handler("long")
    def long(event):
        for n in range(300):
            with CaptureQueriesContext(connection) as queries:
                assert event.step(str(n), lambda n=n: ran.append(n) or "x" * 100) == "x" * 100
            costs.append((len(queries), sum(len(query["sql"]) for query in queries)))
        event.sleep("nap", 1)

    event = outbox.publish("long")
    sim.advance(seconds=1)

    assert (reloaded(event).state, ran) == ("done", list(range(300)))
    assert costs[299] <= costs[100]
    assert sum(count for count, _ in costs[300:]) == 1


def test_a_large_step_is_given_back_and_can_be_read_from_its_event(sim):
    name, seen = 'a "quoted" $.name', []

    @outbox.handler("large")
    def large(event):
        seen.append(event.step(name, lambda: str(len(seen)) * 10_000))
        event.sleep("nap", 1)

    event = outbox.publish("large")
    sim.drain()
    assert reloaded(event).steps == {name: f'"{"0" * 10_000}"'}
    sim.advance(seconds=1)

    assert seen == ["0" * 10_000] * 2


def test_a_step_that_raises_may_be_tried_again_under_its_name(sim):
    @outbox.handler("flaky", keep_result=True)
    def flaky(event):
        with pytest.raises(ZeroDivisionError):
            event.step("call", lambda: 1 / 0)
        return event.step("call", lambda: event.step("inner", lambda: 2))

    event = outbox.publish("flaky")
    sim.drain()

    assert reloaded(event).result == 2
    OutboxEvent.objects.all().delete()
    sim.advance()
    assert not StepRow.objects.exists()


@pytest.mark.django_db
def test_a_stand_in_runs_a_workflow_straight_through(squares):
    event = testing.event(tenant="acme")
    squares.broken.add(3)
    outbox.resolve("go", 7, tenant="acme")

    event.sleep("nap", 3600)
    four, failure = event.gather("all", squares.calls(2, 3), return_exceptions=True)

    assert (event.wait_for("go", "go"), four, failure.reason) == (7, 4, "3 is broken")
    with pytest.raises(outbox.WaitTimedOut):
        event.wait_for("never", "never")
