import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched._core import registry
from django_durable_sched.models import OutboxEvent, ParkedNotification
from django_durable_sched.notifications import _builtin
from django_durable_sched.schedules import Daily
from tests.support.stories import reloaded

from .rows import states


def test_a_job_notifies_without_code(sim, chat):
    payload = {"recipient": "chat:1", "text": "Stand up", "origin": "cron"}
    jobs.create("standup", Daily("09:00"), "sched.notify", payload=payload, tenant="acme")
    sim.advance(days=2)
    assert chat.taken == ["Stand up"] * 2
    assert set(ParkedNotification.objects.values_list("tenant", "origin")) == {("acme", "cron")}
    assert OutboxEvent.objects.get(topic="sched.job.created").attempts == 0


@pytest.mark.parametrize(
    ("payload", "fault"),
    [
        (None, "must be an object"),
        ({"text": "hi"}, "'recipient' is missing"),
        ({"recipient": "chat:1", "txt": "hi"}, "'txt' is unknown"),
        ({"recipient": 1, "text": "hi"}, "recipient must be"),
    ],
)
def test_a_bad_payload_is_dead_at_once_and_says_why(sim, payload, fault):
    event = outbox.publish("sched.notify", payload)
    sim.advance()
    assert (reloaded(event).state, event.attempts, states()) == ("dead", 1, [])
    assert fault in event.reason


@pytest.mark.parametrize("pattern", ["*", "sched.*"])
def test_a_wider_pattern_does_not_take_the_topic(sim, pattern):
    seen = []
    outbox.handler(pattern)(seen.append)
    outbox.publish("sched.notify", {"recipient": "inbox:1", "text": "hi"})
    sim.advance()
    assert (seen, states()) == ([], ["parked"])


def test_a_sites_own_handler_for_the_topic_is_kept():
    del registry.handlers["sched.notify"]
    outbox.handler("sched.notify")(print)
    _builtin.install()
    assert registry.handler_for("sched.notify").function is print
