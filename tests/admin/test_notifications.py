from django_durable_sched import notifications
from tests.admin.pages import NOTIFICATIONS, Page, act, listed
from tests.support.stories import reloaded


def test_a_notification_is_dropped_with_a_reason_and_restored(operator):
    kept, row = notifications.send("chat:1", "Hello"), notifications.send("chat:2", "Your order is waiting")
    assert "dropped by operator" in act(operator, NOTIFICATIONS, "drop", [row])
    assert listed(operator, NOTIFICATIONS, state="dropped") == listed(operator, NOTIFICATIONS, q="ORDER") == [row]
    assert listed(operator, NOTIFICATIONS, state="parked") == listed(operator, NOTIFICATIONS, q="chat:1") == [kept]
    assert "Restored 1 notification." in act(operator, NOTIFICATIONS, "restore", [kept, row])
    assert list(notifications.pending("chat:2")) == [row]


def test_offer_now_makes_it_due_before_its_backoff_ends(operator, lenient_sim):
    notifications.route("chat")(lambda notification: notifications.Offer.ABSENT)
    row = notifications.send("chat:1", "Hello")
    lenient_sim.advance()
    assert reloaded(row).offer_at > lenient_sim.now
    operator.post(f"{NOTIFICATIONS}{row.pk}/offer/")
    assert reloaded(row).offer_at <= lenient_sim.now


def test_one_without_a_route_says_that_it_waits_to_be_pulled(operator):
    row = notifications.send("chat:1", "Hello")
    assert "waits until its recipient pulls it" in Page(operator.get(f"{NOTIFICATIONS}{row.pk}/"))


def test_its_page_names_its_application(operator, settings):
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"APP_NAME": "shop"}
    row = notifications.send("chat:1", "Hello")
    assert "Application shop" in Page(operator.get(f"{NOTIFICATIONS}{row.pk}/"))
