import json
import signal
from collections import defaultdict
from pathlib import Path

import pytest
from django.db import transaction

from django_durable_sched import outbox
from django_durable_sched.models import OutboxEvent
from tests.support import kafka, wait_until
from tests.support.stories import wait_for_states

SITECODE = Path(__file__).with_name("sitecode")
KEYS = ["a", "b", "c", "d"]


def publish(numbers):
    with transaction.atomic():
        outbox.publish_calls(outbox.Call("order.made", f"{key}{n}", ordering_key=key) for n in numbers for key in KEYS)


@pytest.mark.once
@pytest.mark.django_db(transaction=True)
def test_every_event_arrives_in_order_through_killed_workers_and_a_frozen_cluster(site, settings, tmp_path):
    settings.DURABLE_SCHED = {"EXTERNAL_TOPICS": ["order.*"]}
    marks = [site.write(f"die-at-{payload}", "") for payload in ("a2", "c9")]
    with kafka.hosted(tmp_path / "kafka.log") as (cluster, servers):
        site.configure(SITECODE / "kafka_jobs.py", KAFKA=servers, durable_sched={"POLL_INTERVAL": 0.1})
        publish(range(10))
        node = site.start("runscheduler", "--processes", 1, "--threads", 2)
        wait_for_states("order.made", done=40)

        cluster.signal(signal.SIGSTOP)
        publish(range(10, 60))
        outage = OutboxEvent.objects.filter(id__gt=OutboxEvent.objects.get(payload="d9").id)
        wait_until(lambda: any(outage.values_list("errors", flat=True)), message=lambda: node.output)
        assert not outage.filter(state="done").exists()
        cluster.signal(signal.SIGCONT)
        publish(range(60, 80))
        wait_for_states("order.made", done=320)
        assert node.stop() == 0

        arrived = defaultdict(list)
        for message in kafka.read(servers):
            arrived[message.key().decode()].append(json.loads(message.value()))
    assert not any(mark.exists() for mark in marks)
    assert arrived["a"].count("a2") > 1
    first_copies = {key: list(dict.fromkeys(payloads)) for key, payloads in arrived.items()}
    assert first_copies == {key: [f"{key}{n}" for n in range(80)] for key in KEYS}
    assert set(outage.values_list("attempts", flat=True)) == {1}
    assert "Kafka is unreachable" in node.output
