"""A stop tells the handlers that are running, and costs their events no attempt."""

import signal
from pathlib import Path

import pytest

from django_durable_sched import outbox
from tests.support.notes import notes
from tests.support.stories import reloaded
from tests.support.waiting import wait_until
from tests.testapp.models import Ledger

from .nodes import QUICK

pytestmark = [pytest.mark.once, pytest.mark.django_db(transaction=True)]


def running(site, events, grace):
    site.configure(jobs=Path(__file__).with_name("sitecode") / "long_handlers.py", durable_sched=QUICK)
    scheduler = site.start("runscheduler", "--threads", "16", "--grace", grace)
    wait_until(lambda: len(notes("started", site)) == len(events))
    return scheduler


def outcomes(events):
    return {(each.topic, each.payload): (reloaded(each).state, each.attempts, len(each.errors)) for each in events}


def all_have(events, *outcome):
    return {(event.topic, event.payload): outcome for event in events}


def test_sigterm_to_every_process_gives_back_an_event_whose_command_it_ended(site):
    events = [outbox.publish(kind, "command") for kind in ("thread", "loop", "subprocess")]
    once = [outbox.publish("thread-once", "command")]
    scheduler = running(site, events + once, grace=60)
    wait_until(lambda: [process.name() for process in scheduler.descendants()].count("sleep") == 4)

    scheduler.signal_tree(signal.SIGTERM)

    assert scheduler.wait() == 0
    assert outcomes(events + once) == all_have(events, "pending", 0, 0) | all_have(once, "dead", 1, 1)


def test_a_handler_sees_that_its_node_is_stopping_and_can_save_its_place(site):
    events = [outbox.publish(kind, "stopping") for kind in ("thread", "loop", "subprocess", "thread-once")]
    scheduler = running(site, events, grace=600)
    assert not Ledger.objects.exists()

    assert scheduler.stop() == 0

    assert sorted(Ledger.objects.values_list("value", flat=True)) == [event.id for event in events]
    assert outcomes(events) == all_have(events, "pending", 0, 0)


def test_near_the_end_of_the_grace_a_handler_is_interrupted_and_its_finally_runs(site):
    events = [outbox.publish("thread", at) for at in ("raise_if_cancelled", "progress", "step")]
    events += [outbox.publish(kind, "sleep") for kind in ("loop", "subprocess", "async-subprocess")]
    once = [outbox.publish("thread-once", "progress")]
    once += [outbox.publish(f"{kind}-once", "sleep") for kind in ("loop", "subprocess")]
    scheduler = running(site, events + once, grace=3)

    assert scheduler.stop() == 0

    names = {event.id: (event.topic, event.payload) for event in events + once}
    assert sorted(notes("finally", site)) == list(names)
    # On an event loop it arrives as asyncio's own cancellation, as `Cancelled` does.
    told = {names[id] for id in notes("interrupted", site)}
    assert told >= {name for name in names.values() if name[0].startswith(("thread", "subprocess"))}
    assert outcomes(events + once) == all_have(events, "pending", 0, 0) | all_have(once, "dead", 1, 1)
