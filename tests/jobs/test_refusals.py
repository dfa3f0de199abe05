"""Bad input gets a clear error, writes nothing, and leaves the caller's transaction usable."""

from decimal import Decimal
from functools import reduce

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.functional import lazystr

from django_durable_sched import jobs, outbox
from django_durable_sched.exceptions import InvalidInput, InvalidSchedule
from django_durable_sched.schedules import Cron

from .helpers import HOURLY, at, snapshot

MIB = 1024 * 1024


def nested(depth):
    return reduce(lambda inner, _: [inner], range(depth), 0)


def endless():
    value = []
    value += [value] * 2000
    return value


PAYLOADS = {
    "large": ("x" * (MIB - 1), "larger than 1 MiB"),
    "large in bytes": ("é" * (MIB // 2), "larger than 1 MiB"),
    "large by repetition": (["x" * 500_000] * 500_000, "larger than 1 MiB"),
    "deep": (nested(65), "nested deeper than 64"),
    "endless": (endless(), "larger than 1 MiB|nested deeper"),
    "nan": ({"a": [float("nan")]}, "no NaN or infinity"),
    "infinity": ([Decimal("-Infinity")], "no NaN or infinity"),
    "nul": ({"a": "\0"}, "a NUL character"),
    "nul in a key": ({"\0": 1}, "a NUL character"),
    "lazy nul": ([lazystr("\0")], "a NUL character"),
    "surrogate": (["\ud800"], "a lone surrogate"),
    "object": ({"a": object()}, "cannot be serialized"),
}
TEXTS = {
    "long": ("x" * 201, "has 201 characters. The limit is 200"),
    "nul": ("a\0", "a NUL character"),
    "surrogate": ("a\udfff", "a lone surrogate"),
    "number": (7, "must be a string, not 7"),
}


def create(**options):
    jobs.create(**{"name": "new", "schedule": HOURLY, "topic": "work", **options})


def apply(**options):
    spec = jobs.Spec(**{"name": "new", "schedule": HOURLY, "topic": "work", **options})
    jobs.apply([jobs.Spec("first", HOURLY, "work"), spec])


def update(**options):
    jobs.update(**{"name": "existing", "priority": 1, **options})


def publish(**options):
    outbox.publish(**{"topic": "work", **options})


def publish_many(payload=None, **options):
    outbox.publish_many(**{"topic": "work", "payloads": [1, payload], **options})


JOB_CALLS, EVENT_CALLS = [create, apply, update], [publish, publish_many]


@pytest.fixture
def refused(db, runs):
    jobs.create("existing", HOURLY, "work")

    def check(calls, field, value, message):
        before = snapshot()
        for call in calls:
            with transaction.atomic():
                with pytest.raises(InvalidInput, match=message) as caught:
                    call(**{field: value})
                assert snapshot() == before
            assert caught.value.field == field
            assert len(str(caught.value).encode()) < 400

    return check


@pytest.mark.parametrize("case", PAYLOADS)
def test_a_payload_that_cannot_be_stored(refused, case):
    refused(JOB_CALLS + EVENT_CALLS, "payload", *PAYLOADS[case])


@pytest.mark.parametrize("case", TEXTS)
def test_a_name_that_cannot_be_stored(refused, case):
    for field in ("topic", "project", "queue", "app", *["tenant"] * (case != "number")):
        refused(JOB_CALLS + EVENT_CALLS, field, *TEXTS[case])
    refused([*JOB_CALLS, jobs.get, jobs.pause, jobs.delete, jobs.trigger], "name", *TEXTS[case])
    refused([publish], "key", *TEXTS[case])
    refused(EVENT_CALLS, "ordering_key", *TEXTS[case])


@pytest.mark.parametrize("blank", ["", " \t"])
def test_an_empty_name(refused, blank):
    refused(JOB_CALLS, "name", blank, "name is empty")
    refused(JOB_CALLS + EVENT_CALLS, "topic", blank, "topic is empty")


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("schedule", "0 9 * * *", "schedule must be a Cron, Every"),
        ("topic", "wrok", r"topic 'wrok' has no handler\. Did you mean 'work'\?"),
        ("queue", "mial", r"queue 'mial' is unknown\. Did you mean 'mail'\?"),
        ("priority", 2**31, "whole number from"),
        ("priority", True, "whole number from"),
        ("missed", "some", "Use one of: latest, all"),
        ("overlap", None, "Use one of: allow, skip, queue"),
        ("catch_up", 0, "more than 0"),
        ("catch_up", 1e-9, "more than 0"),
        ("catch_up", "1h", "seconds or a timedelta"),
        ("jitter", -1, "0 or more"),
        ("jitter", float("nan"), "0 or more"),
        ("jitter", float("inf"), "at most 100 years"),
        ("starts_at", at().replace(tzinfo=None), "is naive"),
        ("ends_at", at().date(), "must be a datetime"),
        ("paused", "yes", "True or False"),
    ],
)
def test_an_option_that_makes_no_sense(refused, field, value, message):
    refused(JOB_CALLS, field, value, message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["0 0 30 2 *"], "never fires"),
        (["0," * 500 + "0 * * * *"], "1,?000"),
        (["0 9 * * *", "Europe/Berln"], "Europe/Berlin"),
    ],
    ids=["never", "long", "zone"],
)
def test_a_cron_that_cannot_be_used(arguments, message):
    with pytest.raises(InvalidSchedule, match=message):
        Cron(*arguments)


@pytest.mark.parametrize("payload", ["x" * (MIB - 2), nested(64)], ids=["large", "deep"])
def test_a_payload_right_at_a_limit_is_delivered(sim, runs, payload):
    create(payload=payload)
    publish(payload=payload)

    sim.advance(hours=1)

    assert [event.payload == payload for event in runs] == [True, True]


def test_full_clean_checks_a_payload_and_leaves_it_as_it_is(db, runs):
    job = jobs.create("sync", HOURLY, "work", payload="[1]")

    job.full_clean()
    assert job.payload == "[1]"
    job.payload = float("nan")
    with pytest.raises(ValidationError, match="no NaN"):
        job.full_clean()
