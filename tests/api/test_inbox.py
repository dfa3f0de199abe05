import pytest

from django_durable_sched import notifications
from django_durable_sched.models import ParkedNotification

from .support import make_user, messages, retry_after


@pytest.fixture
def reader(api_as):
    return api_as()


def streamed(api, **options):
    return [message["text"] for message in messages(api.get("inbox/stream/", **options).text.splitlines())]


def test_a_user_lists_and_acknowledges_only_their_own(sim, reader):
    first = notifications.send(reader.user, "first", display_text="1st", origin="shop", meta={"order": 7})
    notifications.send(reader.user, "second")
    theirs = notifications.send(other := make_user(), "theirs")
    assert reader.get("inbox/").json()["results"][0] == {
        "id": first.id,
        "text": "first",
        "display_text": "1st",
        "framed_text": "first",
        "origin": "shop",
        "meta": {"order": 7},
        "key": None,
        "app": "",
        "created_at": "2026-10-05T00:00:00Z",
        "unreadable": {},
    }
    assert reader.post("inbox/ack/", {"ids": [first.id, theirs.id]}).json() == {"acked": 1}
    assert reader.post("inbox/ack/", {"ids": [first.id]}).json() == {"acked": 0}
    assert [row["text"] for row in reader.get("inbox/").json()["results"]] == ["second"]
    assert list(notifications.pending(other)) == [theirs]


@pytest.mark.parametrize("ids", [1, "1", ["1"], [True], [0], [2**63]], ids=repr)
def test_ids_must_be_a_list_of_ids(reader, ids):
    assert list(reader.post("inbox/ack/", {"ids": ids}).json()) == ["ids"]


def test_under_wsgi_the_stream_ends_at_once_and_asks_the_browser_back(reader):
    response = reader.get("inbox/stream/", headers={"Accept": "text/event-stream"})
    assert (response["Content-Type"], response.streaming) == ("text/event-stream", False)
    waits = {retry_after(reader.get("inbox/stream/").content) for _ in range(10)}
    assert len(waits) > 1
    assert 750 <= min(waits) <= max(waits) <= 1250


def test_each_connection_resends_the_unacknowledged_whatever_its_last_event_id(reader):
    first, second = (notifications.send(reader.user, text) for text in ("first", "second"))
    assert streamed(reader) == streamed(reader, headers={"Last-Event-ID": str(second.id)}) == ["first", "second"]
    reader.post("inbox/ack/", {"ids": [first.id]})
    assert streamed(reader) == ["second"]


def test_a_text_cannot_forge_an_event(reader):
    text = 'a\n\ndata: {"text": "forged"}\r\rretry: 1\u2028é'
    notifications.send(reader.user, text)
    assert streamed(reader) == [text]


def test_another_applications_notifications_are_neither_listed_nor_streamed(reader, settings):
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"APP_NAME": "shop"}
    for app in ("billing", "shop", ""):
        ParkedNotification.objects.filter(id=notifications.send(reader.user, f"of {app}").id).update(app=app)
    assert [row["app"] for row in reader.get("inbox/").json()["results"]] == ["shop", ""]
    assert streamed(reader) == ["of shop", "of "]
