"""JSON is printed as it is read, so its size does not matter."""

import json
from datetime import timedelta

import pytest
from django.core.management import call_command

from django_durable_sched import jobs, outbox
from django_durable_sched.schedules import Every
from tests.support.memory import MB, peak

PAYLOAD, COUNT = "x" * 300_000, 100


@pytest.fixture
def printed(sched, tmp_path):
    """The payloads that a subcommand prints. It fails if the subcommand held even half of them at once."""

    def run(*arguments, field="payload"):
        with (tmp_path / "out.json").open("w+") as file:
            _, held = peak(call_command, "sched", *arguments, "--json", stdout=file, verbosity=0)
            assert held < 15 * MB
            file.seek(0)
            return [row[field] for row in json.load(file)]

    return run


def test_events(printed):
    outbox.publish_many("work", [PAYLOAD] * COUNT)
    assert printed("events", "--limit", "500") == [PAYLOAD] * COUNT


def test_results(printed, django_assert_max_num_queries):
    outbox.publish_many("work", range(COUNT))
    outbox.find().update(result=PAYLOAD)
    with django_assert_max_num_queries(20):
        assert printed("events", "--limit", "500", field="result") == [PAYLOAD] * COUNT


def test_list_and_export(printed):
    jobs.apply(jobs.Spec(f"job-{n}", Every(hours=1), "work", payload=PAYLOAD) for n in range(COUNT))
    assert printed("list") == printed("export") == [PAYLOAD] * COUNT


def test_backfill(printed, lenient_sim):
    jobs.create("report", Every(minutes=1), "work", payload=PAYLOAD)
    start = lenient_sim.now - timedelta(minutes=COUNT + 1)
    assert printed("backfill", "report", start.isoformat()) == [PAYLOAD] * COUNT


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_list_is_laid_out_like_any_other_json(sched, count):
    outbox.publish_many("work", [{"lines": "a\n\nb", "none": []}] * count)
    text = sched("events", "--json")
    assert text == json.dumps(json.loads(text), indent=2) + "\n"
