"""A busy ordering key's next event is claimed by the statement that stores the one before."""

import pytest
from django.db import OperationalError

from django_durable_sched import outbox
from django_durable_sched.engine.errors import NoConnection
from django_durable_sched.models import OutboxEvent
from django_durable_sched.store import database
from django_durable_sched.store.queue import batch_members, endings, leases, ordering
from tests.support.engine import claim, lane_of
from tests.support.stories import reloaded, wait_for_states
from tests.support.waiting import join


def pass_on(running):
    lane = lane_of(OutboxEvent.objects.get(id=running.id))
    return batch_members.pass_on(database(), running, None, 0, lane, token=leases.new_token())


def start_a_group(**second):
    outbox.handler("work*")(print)
    outbox.publish("work", ordering_key="k")
    behind = outbox.publish(**{"topic": "work", "ordering_key": "k", **second})
    ordering.sort(database())
    [head] = claim(database())
    return head, behind


@pytest.fixture
def followed(monkeypatch):
    """What each `pass_on` claimed."""
    claims, real = [], batch_members.pass_on

    def noting(*args, **kwargs):
        ours, taken = real(*args, **kwargs)
        claims.append(taken)
        return ours, taken

    monkeypatch.setattr(batch_members, "pass_on", noting)
    return claims


def test_one_statement_ends_an_event_and_starts_the_next(sim):
    head, behind = start_a_group()

    ours, taken = pass_on(head)

    assert (ours, taken.id, taken.attempt) == (True, behind.id, 1)
    assert list(OutboxEvent.objects.order_by("id").values_list("state", flat=True)) == ["done", "running"]
    assert pass_on(taken) == (True, None)


@pytest.mark.parametrize("second", [{"topic": "work.other"}, {"priority": 1}, {"delay": 60}])
def test_an_event_of_another_lane_or_a_later_time_is_left_to_the_sorter(sim, second):
    head, behind = start_a_group(**second)

    assert pass_on(head) == (True, None)

    assert reloaded(behind).attempts == 0
    sim.advance(seconds=60)
    assert reloaded(behind).state == "done"


def test_a_worker_that_lost_its_lease_claims_nothing(sim):
    head, behind = start_a_group()
    endings.hand_back(database(), [head])

    assert pass_on(head) == (False, None)
    assert (reloaded(behind).state, behind.attempts) == ("pending", 0)


def test_a_group_runs_in_order_and_a_failure_holds_up_the_rest(start_worker, followed):
    seen = []

    @outbox.handler("work", backoff=0.01)
    def work(event):
        seen.append(event.payload)
        if (event.payload, event.attempt) == (20, 1):
            raise ValueError

    outbox.publish_many("work", range(40), ordering_key="k")
    start_worker(), start_worker()

    wait_for_states(done=40)
    assert seen == [*range(21), *range(20, 40)]
    assert any(followed)


def test_a_key_with_one_event_costs_no_statement(start_worker, runs, followed):
    outbox.publish_calls(outbox.Call("work", ordering_key=str(n)) for n in range(2))
    start_worker()

    wait_for_states(done=2)
    assert followed == []


def test_a_stopping_worker_leaves_the_rest_of_the_group(start_worker):
    outbox.handler("work")(lambda event: event.payload == 5 and worker.stop())
    worker = start_worker()
    outbox.publish_many("work", range(10), ordering_key="k")

    join(worker, 30)

    wait_for_states(done=6, pending=4)


def test_an_event_whose_claim_got_no_answer_runs_once_on_its_first_attempt(start_worker, runs, followed, monkeypatch):
    real = batch_members.pass_on

    def unanswered(*args, **kwargs):
        real(*args, **kwargs)
        raise OperationalError("the connection is lost")

    monkeypatch.setattr(batch_members, "pass_on", unanswered)
    outbox.publish_many("work", range(20), ordering_key="k")
    start_worker()

    wait_for_states(done=20)
    assert any(followed)
    assert [(event.payload, event.attempt) for event in runs] == [(n, 1) for n in range(20)]


def test_a_thread_that_gets_no_connection_leaves_the_next_event_to_the_loop(start_worker, runs, followed, monkeypatch):
    def refused(*args, **kwargs):
        followed.append(None)
        raise NoConnection("none to spare")

    monkeypatch.setattr(batch_members, "pass_on", refused)
    outbox.publish_many("work", range(20), ordering_key="k")
    start_worker()

    wait_for_states(done=20)
    assert followed
