"""`sleep`, `wait_for` and `resolve`."""

import asyncio
import sys
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import transaction

from django_durable_sched import jobs, outbox, signals
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.models import Resolution, StepRow
from django_durable_sched.schedules import Every
from tests.support.stories import MONDAY, reloaded, rows
from tests.testapp.models import Ledger

DAY = timedelta(days=1)


@pytest.fixture(params=["sync", "async"])
def mails(request, sim):
    """A drip: a mail, a day's sleep, and then two days in which to buy."""
    sent = []

    def mail(text):
        return lambda: sent.append((text, (sim.now - MONDAY) / DAY))

    def drip(event):
        event.step("welcome", mail("welcome"))
        event.sleep("a day", DAY)
        try:
            order = event.wait_for("purchase", "bought", timeout=2 * DAY)
        except outbox.WaitTimedOut:
            return event.step("nudge", mail("nudge"))
        return event.step("thanks", mail(f"thanks for {order}"))

    async def adrip(event):
        await event.astep("welcome", mail("welcome"))
        await event.asleep("a day", DAY)
        try:
            order = await event.await_for("purchase", "bought", timeout=2 * DAY)
        except outbox.WaitTimedOut:
            return await event.astep("nudge", mail("nudge"))
        return await event.astep("thanks", lambda: asyncio.to_thread(mail(f"thanks for {order}")))

    outbox.handler("drip", max_attempts=1)(drip if request.param == "sync" else adrip)
    return sent


@pytest.mark.parametrize(("day", "last"), [(0, ("thanks for 7", 1)), (2, ("thanks for 7", 2)), (4, ("nudge", 3))])
def test_a_key_resolved_before_the_wait_during_it_and_too_late(sim, mails, day, last):
    event = outbox.publish("drip", tenant="acme")
    sim.advance(days=day)

    assert outbox.resolve("bought", 1, tenant="another")
    assert [outbox.resolve("bought", order, tenant="acme") for order in (7, 8)] == [True, False]
    sim.advance(days=5)

    assert mails == [("welcome", 0), last]
    assert (reloaded(event).state, event.attempts, event.errors) == ("done", 1, [])


@pytest.mark.parametrize(("day", "mail"), [(1, "thanks for 7"), (3, "nudge")])
def test_after_an_outage_it_counts_when_the_key_was_resolved(sim, mails, day, mail):
    outbox.publish("drip")
    sim.advance(days=1)
    sim.outage(days=day)
    outbox.resolve("bought", 7)
    sim.outage(days=9)

    sim.advance()

    assert mails[-1][0] == mail


def test_it_says_what_it_waits_for(sim, mails):
    event = outbox.publish("drip")
    said = []
    for _ in range(2):
        sim.advance(hours=13)
        said += [(reason.code, str(reason).partition(", at ")[0]) for reason in outbox.why_waiting(event.id)]

    assert said == [
        ("sleep", "It is asleep at “a day”, and wakes in 11 hours"),
        ("key", "At “purchase” it waits for the key “bought”, and gives up in 2 days"),
    ]
    assert [(step.name, step.kind, step.state) for step in outbox.steps(event.id)] == [
        ("welcome", "step", "done"),
        ("a day", "sleep", "done"),
        ("purchase", "wait", "waiting"),
    ]
    assert (reloaded(event).state, event.attempts, event.lease_token) == ("pending", 0, None)


def test_one_key_wakes_all_who_wait_and_a_rolled_back_one_nobody(sim, monkeypatch):
    monkeypatch.setattr("django_durable_sched.store.workflows.waking._MOST_WAITERS", 2)
    outbox.handler("wait", keep_result=True)(lambda event: event.wait_for("go", "go"))
    outbox.publish_many("wait", range(5))
    with transaction.atomic():
        outbox.resolve("go", "never")
        transaction.set_rollback(True)
    sim.advance(days=400)
    assert {event.state for event in outbox.find()} == {"pending"}

    outbox.resolve("go", {"by": "ada"})

    assert sim.drain() == 5
    assert [event.result for event in outbox.find()] == [{"by": "ada"}] * 5
    assert not Resolution.objects.get().dirty


def test_a_timeout_that_is_not_caught_is_dead_at_once_and_stays_a_timeout(sim):
    outbox.handler("wait")(lambda event: event.wait_for("go", "go", timeout=0))
    event = outbox.publish("wait")
    sim.drain()
    outbox.resolve("go")
    outbox.retry(event.id)

    assert sim.drain() == 1
    assert (reloaded(event).state, event.reason) == (
        "dead",
        "wait 'go' timed out: the key 'go' was not resolved in time",
    )


def test_a_key_is_remembered_while_an_older_event_might_wait_for_it(sim):
    outbox.handler("wait", keep_result=True)(lambda event: event.wait_for("go", "go", timeout=1))
    event = outbox.publish("wait", delay=60 * DAY, tenant="acme")
    sim.advance(seconds=1)
    for tenant in ("acme", "another"):
        outbox.resolve("go", tenant, tenant=tenant)

    sim.advance(days=13)
    assert not outbox.resolve("go", tenant="another")
    sim.advance(days=2)
    assert [each.tenant for each in Resolution.objects.all()] == ["acme"]
    sim.advance(days=45)
    assert reloaded(event).result == "acme"
    sim.advance(days=15)
    assert (Resolution.objects.count(), StepRow.objects.count()) == (0, 0)


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_no_except_swallows_a_wait_and_no_finally_takes_a_step_early(sim, caught):
    seen = []

    @outbox.handler("nap")
    def nap(event):
        with suppress(caught):
            try:
                event.sleep("nap", MONDAY + DAY)
            finally:
                event.step("tidy", lambda: seen.append(sim.now))

    event = outbox.publish("nap")
    signals.event_failed.connect(receiver := lambda **kwargs: seen.append("failed"))
    sim.advance(hours=23)
    signals.event_failed.disconnect(receiver)
    assert (reloaded(event).state, seen) == ("pending", [])

    sim.advance(hours=1)
    assert (reloaded(event).state, seen) == ("done", [MONDAY + DAY])


def test_waits_in_tasks_of_an_async_handler_all_end(sim):
    @outbox.handler("both", max_attempts=1)
    async def both(event):
        waits = [event.asleep("nap", DAY), event.await_for("go", "go")]
        if sys.version_info < (3, 11):
            await asyncio.gather(*waits)
            return
        async with asyncio.TaskGroup() as group:
            [group.create_task(each) for each in waits]

    event = outbox.publish("both")
    sim.advance(days=2)
    assert reloaded(event).state == "pending"
    outbox.resolve("go")
    sim.advance()
    assert reloaded(event).state == "done"


def test_a_waiting_event_keeps_its_place_in_line_but_none_in_a_limit(sim):
    ran = []
    outbox.handler("nap", concurrency=1)(lambda event: event.sleep("nap", event.payload) or ran.append(event.payload))
    outbox.publish("nap", 60, ordering_key="k", expires=1), outbox.publish("nap", 0, ordering_key="k")
    outbox.publish("nap", 5)

    sim.advance(minutes=1)

    assert ran == [5, 60, 0]


def test_a_waiting_fire_counts_as_unfinished(sim):
    outbox.handler("nap")(lambda event: event.sleep("nap", 90))
    jobs.create("nap", Every(minutes=1), "nap", overlap="skip")

    sim.advance(minutes=3)

    assert [state for state, _, _ in rows()] == ["done", "skipped", "pending"]


def test_a_sleep_that_is_cancelled_and_retried_keeps_its_end(sim):
    outbox.handler("nap")(lambda event: event.sleep("nap", DAY))
    event = outbox.publish("nap")
    sim.advance(hours=1)
    assert outbox.cancel(event.id)
    outbox.retry(event.id)

    sim.advance(days=2)

    assert reloaded(event).finished_at == MONDAY + DAY


def in_a_transaction(event):
    with transaction.atomic():
        Ledger.objects.create()
        event.sleep("nap", 1)


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda event: [event.step("a", int) for _ in range(2)], "'a' is used twice"),
        (lambda event: (event.sleep("a", 0), event.wait_for("a", "k")), "'a' is used twice"),
        (lambda event: event.step("a", lambda: event.sleep("b", 1)), "sleep 'b' is inside step 'a'"),
        (in_a_transaction, "sleep 'nap' is in an open transaction"),
        (lambda event: event.sleep("a", "1h"), "seconds or a timedelta"),
        (lambda event: event.sleep("a", MONDAY.replace(tzinfo=None)), "naive"),
        (lambda event: event.wait_for("a", 7), "key must be a string"),
        (lambda event: event.wait_for("a" * 201, "k"), "The limit is 200"),
        (lambda event: event.step("a", lambda: asyncio.sleep(0)), "Use astep"),
    ],
)
def test_misuse_is_a_clear_error(sim, function, complaint):
    outbox.handler("flow")(function)
    outbox.publish("flow")

    with pytest.raises(InvalidInput, match=complaint):
        sim.drain()


def test_an_atomic_handler_cannot_wait(sim):
    outbox.handler("flow", atomic=True)(lambda event: event.sleep("nap", 1))
    outbox.publish("flow")

    with pytest.raises(InvalidInput, match="sleep 'nap' is in an atomic handler"):
        sim.drain()


def test_a_name_that_a_deploy_gives_to_another_kind_is_a_clear_error(sim):
    code = [lambda event: event.sleep("pause", 60)]
    outbox.handler("flow")(lambda event: code[-1](event))
    outbox.publish("flow")
    sim.drain()
    code.append(lambda event: event.step("pause", int))

    with pytest.raises(InvalidInput, match=r"'pause' was stored by sleep\(\), and is now given to step\(\)"):
        sim.advance(minutes=1)


def test_a_wait_lets_a_step_in_another_task_finish(sim):
    ran = []

    @outbox.handler("both")
    async def both(event):
        async def slow():
            ran.append(1)
            while not event._suspended_until():
                await asyncio.sleep(0.001)
            await event.astep("inner", int)

        await asyncio.gather(event.astep("slow", slow), event.asleep("nap", 10))

    event = outbox.publish("both")
    sim.advance(seconds=10)

    assert (reloaded(event).state, len(ran)) == ("done", 1)


def test_a_retried_event_does_not_come_between_the_halves_of_a_later_one(sim):
    ran = []

    @outbox.handler("halves")
    def halves(event):
        if not ran:
            ran.append("a dies")
            raise outbox.Abort("not yet")
        event.step("first", lambda: ran.append(f"{event.payload}1"))
        event.sleep("nap", 60)
        ran.append(f"{event.payload}2")

    first, _ = (outbox.publish("halves", name, ordering_key="k") for name in "ab")
    sim.drain()
    outbox.retry(first.id)
    sim.advance(minutes=2)

    assert ran == ["a dies", "b1", "b2", "a1", "a2"]
