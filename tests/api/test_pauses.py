import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.models import OutboxEvent

from .support import VIEW, WRITE


@pytest.fixture
def acme(api_as, runs, tenants):
    return api_as(*VIEW, *WRITE, tenant="acme")


def test_a_pause_holds_events_until_it_is_resumed(sim, api, runs):
    made = api.post("pauses/", {"queue": "mail"})
    pause = {"queue": "mail", "topic": None, "tenant": None, "since": "2026-10-05T00:00:00Z"}
    assert (made.status_code, made.json()) == (201, pause | {"actor": api.user.username})
    event = outbox.publish("work", queue="mail")
    sim.advance(minutes=1)
    assert (runs, api.get(f"events/{event.id}/").json()["why_waiting"][0]["code"]) == ([], "paused")
    assert [api.post("pauses/", {"queue": "mail", "topic": None}).json()] == api.get("pauses/").json() == [made.json()]

    assert api.post("pauses/resume/", {"queue": "mail"}).json() == made.json()
    sim.advance(minutes=1)
    assert (len(runs), api.get("pauses/").json()) == (1, [])
    audit = api.get("events/?topic=sched.work.resumed").json()["results"]
    assert [(each["job"], each["payload"]["auth_method"]) for each in audit] == [(None, "session")]


def test_a_resume_that_matches_nothing_names_what_is_paused(api):
    outbox.pause(queue="mail", tenant="acme")
    response = api.post("pauses/resume/", {"queue": "mail"})
    assert response.status_code == 409
    assert response.json()["detail"].endswith("Paused now: queue 'mail', tenant 'acme'.")


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        ({}, "non_field_errors", "Give a queue"),
        ({"queue": "mial"}, "queue", "Did you mean 'mail'"),
        ({"topic": "*.paid"}, "topic", "before its end"),
        ({"queues": ["mail"]}, "queues", "Did you mean 'queue'"),
    ],
)
def test_a_bad_pause_is_refused_at_its_field(api, body, field, words):
    assert words in api.post("pauses/", body).json()[field][0]
    assert outbox.pauses() == []


def test_a_tenant_sees_makes_and_ends_only_its_own_pauses(acme):
    outbox.pause(queue="mail")
    outbox.pause(queue="mail", tenant="globex")
    others = outbox.pauses()
    made = acme.post("pauses/", {"queue": "mail", "tenant": None}).json()
    assert (made["tenant"], acme.get("pauses/").json()) == ("acme", [made])
    for path in ("pauses/", "pauses/resume/"):
        assert list(acme.post(path, {"queue": "mail", "tenant": "globex"}).json()) == ["tenant"]
    assert acme.post("pauses/resume/", {"queue": "mail"}).status_code == 200
    assert acme.post("pauses/resume/", {"queue": "mail"}).json()["detail"].endswith("tenant is paused.")
    assert outbox.pauses() == others


def test_a_tenant_cannot_end_an_operators_pause(acme, api):
    api.post("pauses/", {"topic": "work", "tenant": "acme"})
    outbox.pause(queue="mail", tenant="acme")
    with jobs.acting_as(acme.user):  # an operator's login on the server may be the name of a tenant's user
        outbox.pause(tenant="acme")
    before = outbox.pauses(), OutboxEvent.objects.count()
    for body, status in (({"topic": "work"}, 403), ({"queue": "mail"}, 403), ({"tenant": "acme"}, 400), ({}, 400)):
        acme.post("pauses/", body)
        assert acme.post("pauses/resume/", body).status_code == status
    assert (outbox.pauses(), OutboxEvent.objects.count()) == before
    assert api.post("pauses/resume/", {"tenant": "acme"}).status_code == 200
