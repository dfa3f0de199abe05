import pytest

from django_durable_sched import jobs, outbox, targets
from django_durable_sched.exceptions import InvalidInput
from django_durable_sched.models import OutboxEvent
from django_durable_sched.schedules import Weekly
from django_durable_sched.store.workflows import steps
from tests.support.stories import reloaded


@pytest.mark.parametrize("atomic", [False, True])
def test_each_consumer_gets_a_copy(sim, atomic):
    outbox.handler("order", atomic=atomic)(targets.fanout("crm", "hooks"))
    outbox.publish("order", {"id": 1}, tenant="acme", project="shop", queue="mail", priority=3)
    sim.drain()
    children = OutboxEvent.objects.filter(state="pending").order_by("id")
    assert list(children.values_list("topic", "payload", "tenant", "project", "queue", "priority", "ordering_key")) == [
        (topic, {"id": 1}, "acme", "shop", "mail", 3, "") for topic in ("crm", "hooks")
    ]


def test_a_consumer_of_a_fire_knows_its_job_and_period(sim, runs):
    outbox.handler("digest")(targets.fanout("work"))
    job = jobs.create("weekly", Weekly("mon", "07:30", "Europe/Berlin"), "digest")
    sim.advance(days=1)
    [child] = runs
    assert (child.job_name, child.period, f"{child.local_time:%H:%M}") == ("weekly", "2026-W41", "07:30")
    assert child.envelope()["correlationid"] == str(job.id)
    assert job.events.count() == 1


def test_a_parent_that_runs_again_after_its_children_were_pruned_publishes_none(lenient_sim, runs):
    fan_out = targets.fanout("work")

    @outbox.handler("order", max_attempts=1)
    def fails_afterwards(event):
        fan_out(event)
        raise ConnectionError

    parent = outbox.publish("order")
    lenient_sim.advance(days=30)
    assert not OutboxEvent.objects.filter(topic="work").exists()
    outbox.retry(parent.id)
    assert lenient_sim.drain() == 1
    assert len(runs) == 1


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.django_db(transaction=True)
def test_a_worker_that_lost_its_lease_leaves_no_children(lenient_sim, monkeypatch, atomic):
    outbox.handler("order", atomic=atomic)(targets.fanout("crm", "hooks"))
    outbox.publish("order")
    monkeypatch.setattr(steps, "store", lambda *args, **kwargs: None)
    assert lenient_sim.drain() == 1
    assert list(OutboxEvent.objects.values_list("topic", flat=True)) == ["order"]


@pytest.mark.parametrize("key", ["order-1", "k" * 200])
def test_each_consumer_keeps_the_order_and_one_that_retries_holds_up_no_other(lenient_sim, key):
    seen = []
    slow, quick = "c" * 195 + "slow", "c" * 195 + "quick"

    @outbox.handler("c*")
    def consume(event):
        if (event.topic, event.payload, event.attempt) == (slow, 1, 1):
            raise ConnectionError
        seen.append((event.topic, event.payload))

    outbox.handler("order")(targets.fanout(slow, quick))
    outbox.publish_many("order", [1, 2, 3], ordering_key=key)
    lenient_sim.advance(minutes=1)
    assert seen == [(topic, number) for topic in (quick, slow) for number in (1, 2, 3)]


def test_a_fanout_that_leads_back_to_itself_is_dead_and_publishes_nothing(sim):
    outbox.handler("order.*")(targets.fanout("crm"))
    outbox.handler("crm")(targets.fanout("order.synced"))
    event = outbox.publish("order.created")
    sim.drain()
    assert "'order.synced' leads back to the fanout on 'order.*'" in reloaded(event).reason
    assert OutboxEvent.objects.count() == 1


@pytest.mark.parametrize("topics", [(), ("a", "a"), ("hooks.*",), (["a", "b"],), ("",)])
def test_bad_topics_are_refused_at_start_up(topics):
    with pytest.raises(InvalidInput, match="topic"):
        targets.fanout(*topics)
