from datetime import timedelta

import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.models import Node, OutboxEvent
from django_durable_sched.schedules import Daily
from tests.support.stories import MONDAY


def codes(event):
    return [reason.code for reason in outbox.why_waiting(event.id)]


@pytest.mark.parametrize(
    ("options", "node", "code", "stuck"),
    [
        ({}, {}, "ready", False),
        ({"run_at": MONDAY + timedelta(hours=3)}, {}, "not_due", False),
        ({}, {"expires_at": MONDAY - timedelta(hours=1)}, "no_worker", True),
        ({"app": "billing"}, {}, "no_worker", True),
        ({}, {"patterns": ["other.*"]}, "no_handler", True),
        ({"queue": "mail"}, {"queues": ["default"]}, "queue_not_served", True),
    ],
)
def test_each_reason_has_a_code_and_says_whether_someone_must_act(sim, options, node, code, stuck):
    Node.objects.update(**{"patterns": ["work"], **node})
    [reason] = outbox.why_waiting(outbox.publish("work", **options).id)
    assert (reason.code, reason.stuck) == (code, stuck)


def test_a_retry_holds_up_the_next_event_of_its_key(lenient_sim):
    outbox.handler("boom", backoff=600)(lambda event: 1 / 0)
    first, second = (outbox.publish("boom", ordering_key="order-1") for _ in "12")
    lenient_sim.advance()
    [backoff], [ordered] = outbox.why_waiting(first.id), outbox.why_waiting(second.id)
    assert (backoff.code, ordered.code, ordered.behind) == ("backoff", "ordering_key", first.id)
    assert str(backoff).startswith("Attempt 1 failed. The next is due in")


def test_every_reason_that_holds_is_given(sim):
    outbox.handler("one", concurrency=1)(print)
    job = jobs.create("digest", Daily("00:01"), "one", jitter=timedelta(days=1000))
    sim.advance(minutes=1)
    OutboxEvent.objects.filter(pk=outbox.publish("one").pk).update(state="running")
    assert codes(job.events.get()) == ["jitter", "concurrency"]


def test_only_a_pending_event_waits(sim, runs):
    event = outbox.publish("work")
    sim.drain()
    assert codes(event) == []
    with pytest.raises(InvalidInput, match="does not exist"):
        outbox.why_waiting(event.id + 1)
