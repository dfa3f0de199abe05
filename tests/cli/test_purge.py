import io
import json

import pytest
from django.core.management import CommandError

from django_durable_sched import jobs, notifications, outbox
from django_durable_sched.management.cli import output
from django_durable_sched.models import Declaration, OutboxEvent, ParkedNotification
from django_durable_sched.schedules import Daily
from django_durable_sched.store.retention import erasure
from django_durable_sched.tenants import _purge


@pytest.fixture(autouse=True)
def _rows(transactional_db, sched):
    for tenant in ("acme", "globex"):
        outbox.publish_many("work", range(3), tenant=tenant)
        notifications.send(f"team:{tenant}", "Hi", tenant=tenant)


def left(model=OutboxEvent):
    return set(model.objects.values_list("tenant", flat=True))


@pytest.mark.parametrize("flag", ["--yes", "--noinput"])
def test_it_erases_one_tenant_and_shows_progress(sched, monkeypatch, flag):
    monkeypatch.setattr(output, "PROGRESS_AFTER", 0)
    assert sched("purge", "acme", flag).endswith("events, 1 notification of tenant 'acme'.\n")
    assert sched.stderr.startswith("Erased so far: ")
    assert left() == left(ParkedNotification) == {"globex"}


def test_it_asks_first_and_keeps_the_question_out_of_the_json(sched, monkeypatch):
    for answer in ("", "no\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert "Nothing was erased" in sched.refusal("purge", "acme")
    assert (left(), outbox.pauses()) == ({"acme", "globex"}, [])
    monkeypatch.setattr("sys.stdin", io.StringIO(" Yes\r\n"))
    assert sched.json("purge", "acme")["notifications"] == 1
    assert "of tenant 'acme', and cannot be undone" in sched.stderr


def test_a_recipient_loses_only_notifications(sched):
    assert sched.json("purge", "--recipient", "team:acme", "--yes") == {"notifications": 1, "kept_notifications": 0}
    assert (left(), left(ParkedNotification)) == ({"acme", "globex"}, {"globex"})


def test_what_is_kept_is_an_error_after_the_counts(sched):
    job = jobs.create("digest", Daily("09:00"), "work", tenant="acme")
    Declaration.objects.create(job=job, source="shop.jobs.digest", digest="")
    assert "Kept 1 job" in sched.refusal("purge", "acme", "--yes", "--json")
    assert json.loads(sched.stdout)["kept_jobs"] == 1


def test_an_interrupted_purge_says_how_to_finish(sched, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(erasure, "notifications", interrupt)
        assert "stays paused" in sched.refusal("purge", "acme", "--yes")
    assert [pause.tenant for pause in outbox.pauses()] == ["acme"]
    assert _purge.purge("acme")["notifications"] == 1


def test_wrong_usage_is_refused_before_the_question(sched):
    for arguments in ([], [" "], ["acme", "--recipient", "team:acme"]):
        with pytest.raises(CommandError) as caught:
            sched("purge", *arguments)
        assert (caught.value.returncode, sched.stderr) == (2, "")
