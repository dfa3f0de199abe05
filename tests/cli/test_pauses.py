import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.schedules import Daily


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("--queue mail", "queue 'mail'"),
        ("--topic wo* --tenant acme", "topic 'wo*', tenant 'acme'"),
        ("--events --tenant acme", "tenant 'acme'"),
    ],
)
def test_a_pause_holds_events_and_is_listed_until_it_is_resumed(sched, lenient_sim, runs, typed, words):
    assert sched("pause", *typed.split()) == f"Paused {words}. Running events finish, and the others wait.\n"
    assert sched("pause", *typed.split()).startswith(f"Nothing to do: {words} was paused")
    event = outbox.publish("work", queue="mail", tenant="acme")
    lenient_sim.advance(minutes=1)
    assert runs == []
    assert all(words in sched(*look) for look in (["status"], ["pauses"], ["events", event.id]))

    listed = sched.json("pauses")
    assert listed == sched.json("status")["pauses"] == [sched.json("resume", *typed.split())]
    assert list(listed[0]) == ["queue", "topic", "tenant", "since", "actor"]
    lenient_sim.advance(minutes=1)
    assert (len(runs), sched.json("pauses")) == (1, [])
    assert [audit["job"] for audit in sched.json("events", "--topic", "sched.work.paused")] == [None]


def test_beside_a_name_the_tenant_is_still_the_jobs(sched):
    jobs.create("digest", Daily("07:30"), "work", tenant="acme")
    assert sched("pause", "--tenant", "acme", "digest") == "Paused job 'digest' of tenant 'acme'.\n"
    assert outbox.pauses() == []


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("pause", "Name the jobs to pause, or for events"),
        ("pause --events", "Name the jobs to pause, or for events"),
        ("pause --tenant acme", "add --events"),
        ("pause digest --queue mail", "Give either"),
        ("pause mail", "For the queue 'mail', use --queue."),
        ("resume work", "For the topic 'work', use --topic."),
        ("pause --queue mial", "Did you mean 'mail'?"),
        ("resume --queue mail", "No queue, topic or tenant is paused."),
    ],
)
def test_a_mistake_pauses_nothing_and_says_what_to_type(sched, typed, words):
    assert words in sched.refusal(*typed.split())
    assert outbox.pauses() == []


def test_a_topic_that_nothing_handles_is_paused_with_a_warning(sched):
    assert "no handler in this code matches 'wrok'. Did you mean 'work'?" in sched("pause", "--topic", "wrok")


def test_a_resume_says_which_pauses_remain(sched):
    outbox.pause(queue="mail", tenant="acme")
    outbox.pause(topic="work")
    assert sched.refusal("resume", "--queue", "mail").endswith("Paused now: queue 'mail', tenant 'acme'; topic 'work'.")
    assert sched("resume", "--topic", "work") == "Resumed topic 'work'.\nPaused now: queue 'mail', tenant 'acme'.\n"


def test_many_pauses_are_cut_short_and_a_tenants_are_those_that_can_hold_it(sched):
    outbox.pause(queue="mail")
    for number in range(11):
        outbox.pause(tenant=f"t{number}")
    assert "And 2 more. See: sched pauses" in sched("status")
    assert sched.refusal("resume", "--topic", "work").endswith("tenant 't8'; and 2 more.")
    assert [pause["tenant"] for pause in sched.json("pauses", "--tenant", "t3")] == [None, "t3"]
