"""Pausing a queue, a topic or a tenant."""

import pytest

from django_durable_sched import health, jobs, outbox
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.schedules import Every
from tests.support.stories import MONDAY, states


@pytest.mark.parametrize(
    ("given", "held"),
    [
        ({"queue": "mail"}, "bd"),
        ({"topic": "order.*"}, "abc"),
        ({"topic": "order.paid"}, "ab"),
        ({"tenant": "acme"}, "acd"),
        ({"tenant": ""}, "b"),
        ({"tenant": "acme", "topic": "order.*", "queue": "default"}, "ac"),
    ],
)
def test_a_pause_holds_what_matches_all_that_it_names_until_it_is_resumed(sim, given, held):
    ran = []
    outbox.handler("*")(lambda event: ran.append(event.payload))
    assert (outbox.pause(**given), outbox.pause(**given)) == (True, False)
    events = [
        outbox.publish("order.paid", "a", tenant="acme"),
        outbox.publish("order.paid", "b", queue="mail"),
        outbox.publish("order.sent", "c", tenant="acme"),
        outbox.publish("invoice", "d", tenant="acme", queue="mail"),
    ]

    sim.advance(days=1)
    assert sorted(set("abcd") - set(ran)) == list(held)
    assert [event.payload for event in events if [r.code for r in outbox.why_waiting(event.id)] == ["paused"]] == list(
        held
    )

    assert (outbox.resume(**given), outbox.resume(**given)) == (True, False)
    sim.drain()
    assert sorted(ran) == list("abcd")


def test_jobs_go_on_firing(sim, runs):
    jobs.create("beat", Every(minutes=1), "work")
    outbox.pause(topic="work")

    sim.advance(minutes=3)

    assert states("work") == {"pending": 3}


def test_it_is_listed_and_audited_but_not_sent_to_a_handler_that_did_not_name_it(sim):
    old, named = [], []
    outbox.handler("sched.*")(old.append)
    outbox.handler("sched.work.resumed")(named.append)

    with jobs.acting_as("ops", "session"):
        outbox.pause(tenant="acme", queue="mail")
        assert outbox.pauses() == [outbox.Pause("mail", None, "acme", MONDAY, "ops")]
        outbox.resume(tenant="acme", queue="mail")
    sim.drain()

    assert [event.topic for event in outbox.find(audit=True)] == ["sched.work.resumed", "sched.work.paused"]
    assert (old, list(outbox.find()), outbox.pauses()) == ([], [], [])
    assert named[0].payload == {
        "queue": "mail",
        "topic": None,
        "tenant": "acme",
        "actor": "ops",
        "auth_method": "session",
    }


def test_a_pause_of_everything_does_not_hold_the_news_of_it(sim):
    outbox.handler("sched.work.*")(print)

    outbox.pause(topic="*")

    assert sim.drain() == 1


def test_another_applications_pause_holds_none_of_ours(sim, runs, settings):
    settings.DURABLE_SCHED = {"APP_NAME": "billing"}
    outbox.pause(topic="*")
    settings.DURABLE_SCHED = {"APP_NAME": "shop"}
    outbox.publish("work")

    assert (sim.drain(), outbox.pauses()) == (1, [])


def test_health_does_not_ask_for_a_worker_for_paused_work(db):
    outbox.publish("work", queue="mail")
    assert any("no worker" in problem for problem in health.check().problems)

    outbox.pause(queue="mail")

    assert not any("no worker" in problem for problem in health.check().problems)


@pytest.mark.parametrize("given", [{}, {"queue": "mial"}, {"topic": "a*b"}, {"topic": ""}, {"tenant": "t" * 201}])
def test_a_mistake_is_refused(db, given):
    with pytest.raises(InvalidInput):
        outbox.pause(**given)

    assert outbox.pauses() == []
