import pytest
from django.db.models import Value

from django_durable_sched import outbox
from django_durable_sched.consistency import WriteReceipt, wait_for_fence
from django_durable_sched.models import OutboxEvent
from tests.support.stories import reloaded


def test_a_published_event_runs_with_its_actor_and_its_receipt_waits_for_that(sim, api, runs):
    body = {"topic": "work", "payload": {"order": 7}, "queue": "mail", "run_at": "2026-10-05T02:00:00+01:00"}
    response = api.post("events/", body)
    assert (response.status_code, response.json()["run_at"]) == (201, "2026-10-05T01:00:00Z")
    receipt = WriteReceipt.from_token(response["X-Write-Receipt"])
    assert not wait_for_fence(receipt, timeout=0).cleared
    sim.advance(hours=2)
    assert wait_for_fence(receipt, timeout=0).cleared
    envelope = runs[0].envelope()
    assert (envelope["data"], envelope["actor"], envelope["authmethod"]) == ({"order": 7}, api.user.username, "session")


@pytest.mark.parametrize("expires", [30, "2026-10-05T02:01:30+02:00"])
def test_an_event_is_delayed_and_expires_after_seconds_or_at_a_time(sim, api, expires):
    event = api.post("events/", {"topic": "work", "delay": 60, "expires": expires}).json()
    assert (event["run_at"], event["expires_at"]) == ("2026-10-05T00:01:00Z", "2026-10-05T00:01:30Z")


def test_debounced_calls_become_one_run_with_the_last_payload(sim, api, runs):
    body = {"topic": "work", "debounce": {"key": "product-7", "wait": 5, "max_wait": None}}
    first, last = (api.post("events/", body | {"payload": n}).json() for n in (1, 2))
    assert (last["id"], last["run_at"]) == (first["id"], "2026-10-05T00:00:05Z")
    assert list(api.post("events/", body, headers={"Idempotency-Key": "k"}).json()) == ["Idempotency-Key"]
    sim.advance(seconds=10)
    assert [run.payload for run in runs] == [2]


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ({"delay": "5m"}, "number of seconds"),
        ({"delay": 5, "run_at": "2026-10-09T07:30:00Z"}, "one of the two"),
        ({"expires": 0}, "more than 0"),
        ({"expires": "10m"}, "neither a number of seconds nor a time"),
        ({"expires": "2026-10-09T07:30:00"}, "naive"),
        ({"debounce": 5}, "an object with a key"),
        ({"debounce": {"key": 7}}, "key must be a string"),
        ({"debounce": {"key": "k", "wiat": 5}}, "key, wait, max_wait"),
        ({"debounce": {"key": "k", "wait": "5"}}, "number of seconds"),
        ({"debounce": {"key": "k", "wait": 5, "max_wait": 1}}, "shorter than wait"),
        ({"delay": 5, "debounce": {"key": "k"}}, "does not go with debounce"),
    ],
    ids=str,
)
def test_bad_timing_is_refused_at_its_field(api, sent, words):
    assert words in api.post("events/", {"topic": "work", **sent}).json()[next(iter(sent))][0]
    assert not OutboxEvent.objects.exists()


def test_an_idempotency_key_is_the_key_of_publish(api):
    first = api.post("events/", {"topic": "work", "payload": 1}, headers={"Idempotency-Key": "order-7"})
    again = api.post("events/", {"topic": "work", "payload": 2}, headers={"Idempotency-Key": "order-7"})
    assert (again.status_code, again.json()) == (201, first.json())
    assert outbox.publish("work", key="order-7") == OutboxEvent.objects.get()


def test_a_bad_key_is_refused_under_the_headers_name(api):
    for key in ("", "k" * 201):
        assert list(api.post("events/", {"topic": "work"}, headers={"Idempotency-Key": key}).json()) == [
            "Idempotency-Key"
        ]
    assert not OutboxEvent.objects.exists()


def test_a_dead_event_shows_its_error_and_can_be_retried_once(lenient_sim, api):
    outbox.handler("fails", max_attempts=1)(lambda event: 1 / 0)
    path = f"events/{outbox.publish('fails').id}/"
    lenient_sim.advance()
    dead = api.get(path).json()
    assert (dead["state"], dead["errors"][0]["error"]) == ("dead", "ZeroDivisionError: division by zero")
    assert api.post(f"{path}retry/").json()["state"] == "pending"
    again = api.post(f"{path}retry/")
    assert again.status_code == 409
    assert "is pending" in again.json()["detail"]


def test_only_a_pending_event_can_be_cancelled(api):
    path = f"events/{outbox.publish('work').id}/cancel/"
    cancelled = api.post(path).json()
    assert (cancelled["state"], cancelled["reason"]) == ("cancelled", f"cancelled by {api.user.username}")
    assert api.post(path).status_code == 409


def test_a_pending_event_says_why_it_waits(api):
    path = f"events/{outbox.publish('work').id}/"
    text = "No worker is running. Start one with: python manage.py runscheduler"
    assert api.get(path).json()["why_waiting"] == [{"code": "no_worker", "text": text, "stuck": True, "behind": None}]
    api.post(f"{path}cancel/")
    assert api.get(path).json()["why_waiting"] == []


def test_a_running_event_is_asked_to_stop_only_with_running(sim, api_as, tenants):
    acme, globex = (api_as("change_outboxevent", tenant=tenant) for tenant in ("acme", "globex"))
    viewer, answers, stop = api_as("view_outboxevent", tenant="acme"), [], {"running": True}

    @outbox.handler("export")
    def export(event):
        for client, body in ((viewer, stop), (globex, stop), (acme, {"running": "yes"}), (acme, None), (acme, stop)):
            event.raise_if_cancelled()
            answers.append(client.post(path, body))
        event.raise_if_cancelled()

    event = outbox.publish("export", tenant="acme")
    path = f"events/{event.id}/cancel/"
    sim.advance()

    assert [answer.status_code for answer in answers] == [403, 404, 400, 409, 200]
    assert 'give {"running": true}' in answers[3].json()["detail"]
    assert answers[4].json() == {"id": event.id, "state": "running"}
    assert (reloaded(event).state, event.reason) == ("cancelled", f"cancelled by {acme.user.username}")
    assert "Only a pending or running event" in acme.post(path, stop).json()["detail"]


@pytest.mark.parametrize("result", [{"rows": [1]}, "null", '"é"', False, 0, 1.5, None], ids=repr)
def test_an_event_shows_its_result_and_progress_alone_and_in_a_list(sim, api, result):
    @outbox.handler("export", keep_result=True)
    def export(event):
        event.progress(3, note="<b>")
        return result

    new = api.post("events/", {"topic": "export"}).json()
    assert (new["result"], new["progress"]) == (None, None)
    sim.advance()
    for shown in (api.get(f"events/{new['id']}/").json(), api.get("events/").json()["results"][0]):
        assert (repr(shown["result"]), shown["progress"]) == (repr(result), {"done": 3, "total": None, "note": "<b>"})


def test_an_unreadable_result_hides_nothing_else(api):
    event = outbox.publish("work", 7)
    OutboxEvent.objects.update(result=Value("{"))
    for shown in (api.get(f"events/{event.id}/").json(), api.get("events/").json()["results"][0]):
        assert (shown["payload"], shown["result"], list(shown["unreadable"])) == (7, None, ["result"])


def test_an_event_has_what_its_handler_printed_if_that_is_kept(sim, api):
    outbox.handler("loud", keep_output=True)(lambda event: print("café\x1b"))
    outbox.handler("unkept")(print)
    ids = [api.post("events/", {"topic": topic}).json()["id"] for topic in ("loud", "unkept")]
    sim.drain()
    assert [api.get(f"events/{id}/").json()["output"] for id in ids] == ["café\x1b\n", ""]
