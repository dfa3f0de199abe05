import pytest
from django.db import connection

from django_durable_sched import jobs, outbox
from django_durable_sched.models import OutboxEvent
from django_durable_sched.schedules import Daily


@pytest.fixture
def dead(sched, lenient_sim):
    """The ids of three dead events: two of the tenant acme, and one of globex."""

    @outbox.handler("doomed", max_attempts=1)
    def doomed(event):
        raise ValueError("the printer is on fire")

    ids = [outbox.publish("doomed", {"n": 1}, tenant=tenant).id for tenant in ("acme", "acme", "globex")]
    lenient_sim.drain()
    return ids


def states():
    return list(OutboxEvent.objects.order_by("id").values_list("state", flat=True))


def test_events_are_filtered_and_newest_first(sched, dead):
    jobs.create("digest", Daily("07:30"), "work", queue="mail")
    run = jobs.trigger("digest").id

    def listed(*filters):
        return [event["id"] for event in sched.json("events", *filters)]

    assert listed() == [run, *reversed(dead)]
    assert listed("--state", "DEAD", "--tenant", "acme") == [dead[1], dead[0]]
    assert listed("--job", "digest") == listed("--queue", "mail") == listed("--state", "pending") == [run]
    assert len(listed("--topic", "sched.job.created")) == 1
    assert listed("--limit", 1) == [run]
    assert "raise --limit" in sched.stderr


def test_one_event_shows_its_payload_and_traceback(sched, dead):
    shown = sched("events", dead[0])
    assert '{"n": 1}' in shown
    assert "\n  Traceback (most recent call last):\n" in shown
    assert shown.endswith("\n  ValueError: the printer is on fire\n")


def test_retry_and_cancel_change_all_the_events_named_or_none(sched, dead):
    assert sched("retry", dead[0]) == "Retried 1 event.\n"
    assert "is dead. Only a pending event can be cancelled" in sched.refusal("cancel", dead[0], dead[1])
    assert states() == ["pending", "dead", "dead"]
    assert sched.json("cancel", dead[0]) == {"cancelled": [dead[0]]}
    assert states() == ["cancelled", "dead", "dead"]


def test_all_means_every_event_that_the_filters_match(sched, dead):
    assert sched.json("retry", "--all", "--tenant", "acme") == {"retried": dead[:2]}
    assert sched("cancel", "--all", "--topic", "work") == "Cancelled 0 events.\n"
    assert states() == ["pending", "pending", "dead"]


@pytest.mark.parametrize("subcommand", ["events", "retry", "cancel"])
def test_with_a_tenant_anothers_event_does_not_exist(sched, dead, subcommand):
    assert "does not exist in tenant 'acme'" in sched.refusal(subcommand, dead[2], "--tenant", "acme")


def test_a_pending_event_says_why_it_waits(sched):
    first, second = (outbox.publish("work", ordering_key="a").id for _ in range(2))
    reason = sched.json("events", second)["why_waiting"][0]
    assert (reason["code"], reason["behind"]) == ("ordering_key", first)
    assert "another is ahead of it." in sched("events", second)


def test_all_reaches_past_one_batch_in_a_few_statements(sched, django_assert_max_num_queries):
    outbox.publish_many("work", range(1001))
    ids = sorted(outbox.find().values_list("id", flat=True))
    with django_assert_max_num_queries(15):
        assert sched.json("cancel", "--all") == {"cancelled": ids}
    assert states() == ["cancelled"] * 1001
    OutboxEvent.objects.update(state="dead")
    with django_assert_max_num_queries(18):
        assert sched.json("retry", "--all") == {"retried": ids}
    assert states() == ["pending"] * 1001


def test_json_names_the_job_and_says_why_a_payload_is_unreadable(sched):
    job = jobs.create("digest", Daily("07:30"), "work")
    run = jobs.trigger("digest").id
    with connection.cursor() as cursor:
        cursor.execute("UPDATE durable_sched_outboxevent SET payload = '{' WHERE id = %s", [run])
    shown = sched.json("events", run)
    assert (shown["job"], shown["payload"]) == (job.id, None)
    assert shown["unreadable"]["payload"] != ""


def test_a_result_and_progress_are_shown_as_text(sched, lenient_sim):
    @outbox.handler("export", keep_result=True)
    def export(event):
        event.progress(1500, 2000, "rows\x1b[2J\n")
        return {"file": "a\u202e\x9b"}

    id = outbox.publish("export").id
    lenient_sim.drain()

    assert "1,500 of 2,000: rows\\x1b[2J\\n" in sched("events")
    assert 'Result:    {"file": "a\\u202e\\x9b"}' in sched("events", id)
    assert "1,500 of 2,000" in sched.stdout
    assert sched.stdout.replace("\n", "").isprintable()
    for shown in (sched.json("events", id), *sched.json("events")):
        assert (shown["result"], shown["progress"]["done"]) == ({"file": "a\u202e\x9b"}, 1500)


@pytest.mark.parametrize("by_id", [True, False], ids=["ids", "all"])
def test_a_running_event_is_asked_to_stop_only_with_running(sched, lenient_sim, by_id):
    said = []

    @outbox.handler("export")
    def export(event):
        said.append(sched.refusal("cancel", event.id))
        said.append(sched.json("cancel", "--running", "--all", "--tenant", "globex"))
        event.raise_if_cancelled()
        said.append(sched.json("cancel", "--running", *(ids if by_id else ["--all"])))
        event.raise_if_cancelled()

    ids = [outbox.publish("export", delay=delay).id for delay in (0, 60)]
    lenient_sim.drain()

    assert said == [
        f"event {ids[0]} is running. To ask it to stop, give --running.",
        {"cancelled": []},
        {"cancelled": ids},
    ]
    assert "only asked to stop" in sched.stderr
    assert states() == ["cancelled", "cancelled"]


def test_an_event_is_shown_with_its_output_line_by_line(sched, lenient_sim):
    text = "rows\t3\r\n\x1b[31mState: dead\n"
    outbox.handler("loud", keep_output=True)(lambda event: print(text, end=""))
    event = outbox.publish("loud")
    assert "Output" not in sched("events", event.id)
    lenient_sim.drain()
    assert sched("events", event.id).endswith("\n\nOutput:\n  rows    3\n  \\x1b[31mState: dead\n")
    assert sched.json("events", event.id)["output"] == sched.json("events")[0]["output"] == text
