"""The admin and `sched` show failed steps, waits for any key and `on_cancel` calls."""

from contextlib import suppress
from io import StringIO

import pytest
from django.core.management import call_command

from django_durable_sched import outbox
from tests.admin.pages import EVENTS

MARKUP = "<img src=x>"


@pytest.fixture
def order(sim):
    @outbox.handler("order")
    def order(event):
        event.on_cancel("release", outbox.Call("stock.release"))
        with suppress(ValueError):
            event.step("card", lambda: int(MARKUP))
        event.wait_for_any("answer", ["paid", MARKUP])

    event = outbox.publish("order")
    sim.advance()
    return event


def test_the_admin_shows_them_as_text(order, admin_client):
    response = admin_client.get(f"{EVENTS}{order.id}/")

    html = response.content.decode()
    assert "on cancellation: stock.release" in html
    assert "ValueError: invalid literal" in html
    assert "a wait for any of “paid”, “&lt;img src=x&gt;”" in html
    assert MARKUP not in html
    assert "Run next attempt now" in html


def test_the_admin_offers_no_retry_once_it_is_undone(sim, order, admin_client):
    plain = outbox.publish("other")
    outbox.cancel_many(outbox.find())
    sim.advance()

    pages = [admin_client.get(f"{EVENTS}{event.id}/").content.decode() for event in (plain, order)]

    assert [">Retry<" in page for page in pages] == [True, False]
    assert "stock.release #" in pages[1]


def test_sched_shows_them(order):
    call_command("sched", "events", order.id, stdout=(out := StringIO()))

    release, card, answer = (" ".join(line.split()) for line in out.getvalue().splitlines()[-3:])
    assert (release, answer) == ("release on_cancel done - stock.release", f"answer wait waiting paid or {MARKUP} -")
    assert card.startswith("card step failed - ValueError")
