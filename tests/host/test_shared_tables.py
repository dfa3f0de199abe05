"""Two applications share the tables, and each keeps to its own rows."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.test import override_settings

from django_durable_sched import jobs, notifications, outbox, testing
from django_durable_sched.models import OutboxEvent, ParkedNotification
from django_durable_sched.schedules import Once
from tests.support.stories import MONDAY, rows

pytestmark = pytest.mark.django_db


@contextmanager
def application(name, hours=0, **settings):
    with (
        override_settings(DURABLE_SCHED={"APP_NAME": name, **settings}),
        testing.simulate(MONDAY + timedelta(hours=hours)) as sim,
    ):
        yield sim


@pytest.mark.parametrize("patient", ["billing", ""])
def test_a_short_memory_prunes_only_its_own_history(runs, patient):
    with application(patient) as sim:
        first = outbox.publish("work", "theirs", key="k")
        notifications.ack("chat:1", [notifications.send("chat:1", "theirs").id])
        sim.drain()

    with application("shop", KEEP_FINISHED=60) as sim:
        outbox.publish("work", "ours"), outbox.publish("work", "unowned", app="")
        notifications.ack("chat:1", [notifications.send("chat:1", "ours").id])
        sim.advance(hours=1)

    assert sorted(event.payload for event in OutboxEvent.objects.all()) == ["theirs", "unowned"]
    assert list(ParkedNotification.objects.values_list("text", flat=True)) == ["theirs"]
    with application(patient, hours=2):
        assert outbox.publish("work", key="k").id == first.id


def test_what_one_has_pruned_does_not_make_the_other_doubt_its_own_history(runs):
    with application("shop", KEEP_FINISHED=60) as sim:
        jobs.create("shop's", Once(MONDAY + timedelta(minutes=30)), "work")
        sim.advance(hours=1)

    with application("billing", hours=1) as sim:
        jobs.create("late", Once(MONDAY), "work")
        sim.advance(seconds=1)

    assert [state for state, _, _ in rows()] == ["done"]


def test_a_notification_is_offered_listed_and_acknowledged_only_by_its_application():
    offered = []
    with application("billing"):
        theirs = notifications.send("chat:1", "theirs")
    with application(""):
        notifications.send("chat:1", "unowned")

    with application("shop") as sim:
        notifications.send("chat:1", "ours")
        assert [note.text for note in notifications.pending("chat:1")] == ["unowned", "ours"]
        assert notifications.ack("chat:1", [theirs.id]) == 0
        notifications.route("chat")(lambda note: offered.append(note.text) or notifications.Offer.DELIVERED)
        sim.advance(hours=1)

    assert offered == ["unowned", "ours"]
    with application("billing", hours=1):
        assert offered == ["unowned", "ours", "theirs"]
