import pytest
from django.contrib.auth.models import User

from django_durable_sched import notifications
from tests.support.smtp import Smtp

from .rows import states


@pytest.fixture
def smtp(settings):
    for kind in (User, "email"):
        notifications.route(kind)(notifications.email_route)
    with Smtp() as server:
        for name, value in server.settings.items():
            setattr(settings, name, value)
        yield server


def test_mail_waits_for_a_server_that_is_down_at_first(sim, smtp, ada, logged):
    notifications.send(ada, "Your order is ready\nCome by six.")
    notifications.send("email:bo@example.com", "Grüße", meta={"subject": "Für Sie"})
    sim.advance(seconds=2)
    assert (states(), len(logged())) == (["parked"] * 2, 4)
    smtp.start()
    sim.advance(minutes=1)
    assert [(to, mail["Subject"], mail.get_content().splitlines()) for to, mail in smtp.received] == [
        (["ada@example.com"], "Your order is ready", ["Your order is ready", "Come by six."]),
        (["bo@example.com"], "Für Sie", ["Grüße"]),
    ]
    assert states() == ["delivered"] * 2


def test_text_cannot_add_a_header(sim, smtp, ada):
    smtp.start()
    texts = [f"Hi{gap}X-Added: 1" for gap in ("\r\n", "\r", "\u2028", "\x85")] + ["=?utf-8?q?Hi=0D=0AX-Added:_1?="]
    for text in texts:
        notifications.send(ada, text)
        notifications.send(ada, "Hi", meta={"subject": text})
    sim.advance()
    assert [(to, mail["X-Added"]) for to, mail in smtp.received] == [(["ada@example.com"], None)] * 10


def test_a_user_without_an_address_gets_the_mail_once_they_have_one(sim, smtp):
    smtp.start()
    notifications.send(User.objects.create(username="bo"), "Hi")
    sim.advance()
    assert states() == ["parked"]
    User.objects.update(email="bo@example.com")
    sim.advance(seconds=1)
    assert [to for to, _ in smtp.received] == [["bo@example.com"]]
