from datetime import timedelta

import pytest

from django_durable_sched import notifications, testing
from django_durable_sched.models import ParkedNotification
from django_durable_sched.notifications import Offer
from django_durable_sched.store import database
from django_durable_sched.store.notifications import offers
from tests.support.engine import prune
from tests.support.stories import MONDAY, reloaded

from .conftest import Chat
from .rows import states


def test_an_old_message_whose_recipient_is_there_at_the_start_is_delivered(db, chat):
    with testing.simulate(MONDAY):
        notifications.send("chat:1", "hi")
    with testing.simulate(MONDAY + timedelta(days=30)):
        assert (chat.taken, states()) == (["hi"], ["delivered"])


def test_an_old_message_that_is_declined_is_dropped_with_one_error_line(sim, chat, logged):
    chat.answers["chat:1"] = Offer.ABSENT
    old = notifications.send("chat:1", "two\nlines\x1b " + "x" * 200, origin="cron")
    sim.outage(hours=73)
    notifications.send("chat:1", "young")
    sim.advance()
    assert states() == ["dropped", "parked"]
    assert logged() == [
        f"Dropped notification {old.id} for chat:1 ({reloaded(old).reason}): age 73.0 h, origin cron, "
        f"text: two lines\ufffd {'x' * 109}"
    ]


def test_a_message_is_not_dropped_for_its_age_before_it_was_offered_itself(sim):
    notifications.route("chat")(lambda row: Offer.ABSENT if row.text == "poison" else Offer.DELIVERED)
    for text in ("poison", "fine"):
        notifications.send("chat:1", text)
    sim.outage(hours=73)
    sim.advance()
    assert states() == ["dropped", "delivered"]


def test_a_running_scheduler_drops_a_message_soon_after_its_age_is_reached(sim, chat, settings):
    settings.DURABLE_SCHED = {"NOTIFY_MAX_AGE": 3600}
    chat.answers["chat:1"] = Offer.BUSY
    notifications.send("chat:1", "hi")
    sim.advance(minutes=59)
    assert states() == ["parked"]
    sim.advance(minutes=16)
    assert states() == ["dropped"]


def test_age_drops_nothing_without_a_limit_or_a_route_or_in_a_call_to_offer(sim, chat, settings):
    chat.answers["chat:1"] = Offer.ABSENT
    notifications.send("chat:1", "hi")
    notifications.send("inbox:1", "hi")
    sim.outage(days=400)
    notifications.offer()
    settings.DURABLE_SCHED = {"NOTIFY_MAX_AGE": None}
    sim.advance()
    assert states() == ["parked", "parked"]
    settings.DURABLE_SCHED = {}
    sim.advance(hours=1)
    assert states() == ["dropped", "parked"]


def test_a_deleted_recipient_is_dropped_and_not_offered(sim, ada, logged):
    route = notifications.route("auth.User")(Chat())
    notifications.send(ada, "hi")
    ada.delete()
    sim.outage(seconds=1)
    sim.advance()
    assert (route.offered, states()) == ([], ["dropped"])
    assert "no longer exists" in logged()[0]


def test_the_periodic_sweep_goes_through_every_page_of_recipients(sim, monkeypatch):
    monkeypatch.setattr(offers, "PAGE", 2)

    async def exists(ids):
        return [int(id) for id in ids if int(id) % 2]

    notifications.route("chat", exists=exists)(lambda row: Offer.ABSENT)
    for number in (1, 2, 2, 3, 4, 5):
        notifications.send(f"chat:{number}", "hi")
    sim.advance(minutes=15)
    assert states() == ["parked", "dropped", "dropped", "parked", "dropped", "parked"]


@pytest.mark.parametrize("check", [lambda ids: 1 / 0, lambda ids: None, lambda ids: [True], lambda ids: "12"])
def test_nothing_is_dropped_if_the_existence_check_fails(sim, logged, check):
    route = notifications.route("chat", exists=check)(Chat())
    route.answers["chat:12"] = Offer.ABSENT
    notifications.send("chat:12", "old")
    notifications.send("chat:13", "wanted")
    sim.outage(hours=73)
    sim.advance()
    assert states() == ["parked", "delivered"]
    assert "Could not check" in logged()[0]


def test_a_restored_message_gets_a_whole_new_life(sim, chat):
    chat.answers["chat:1"] = Offer.ABSENT
    sent = notifications.send("chat:1", "hi")
    sim.outage(hours=73)
    sim.advance()
    assert (notifications.restore([sent.id]), notifications.restore([sent.id])) == (1, 0)
    sim.outage(hours=71)
    sim.advance()
    assert (reloaded(sent).state, sent.reason, sent.finished_at) == ("parked", "", None)
    sim.advance(hours=2)
    assert states() == ["dropped"]


def test_an_operator_can_drop_a_message_and_have_another_offered_at_once(sim, chat):
    chat.answers = dict.fromkeys(["chat:1", "chat:2"], Offer.ABSENT)
    unwanted, wanted = notifications.send("chat:1", "a"), notifications.send("chat:2", "b")
    sim.advance(minutes=5)
    chat.answers.clear()
    assert notifications.drop([unwanted.id], "spam") == 1
    assert notifications.offer_now([unwanted.id, wanted.id]) == 1
    sim.advance()
    assert (chat.taken, reloaded(unwanted).reason) == (["b"], "spam")


def test_delivered_rows_are_pruned_before_dropped_ones_and_parked_ones_never(sim):
    delivered, dropped, _ = (notifications.send("inbox:1", text) for text in "abc")
    notifications.ack("inbox:1", [delivered.id])
    notifications.drop([dropped.id], "spam")
    sim.advance(days=13)
    assert ParkedNotification.objects.count() == 3
    sim.advance(days=2)
    assert states() == ["dropped", "parked"]
    sim.advance(days=76)
    assert states() == ["parked"]


def test_pruning_deletes_a_batch_at_a_time(sim, monkeypatch):
    monkeypatch.setattr("django_durable_sched.store.retention.pruning.PRUNE_BATCH", 2)
    notifications.ack("inbox:1", [notifications.send("inbox:1", text).id for text in "abcde"])
    sim.outage(days=15)
    assert prune(database()) == [2, 2, 1]
    assert states() == []
