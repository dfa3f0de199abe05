import json

import pytest

from django_durable_sched import jobs
from django_durable_sched.models import Job, OutboxEvent
from django_durable_sched.schedules import Daily

from .support import DAILY

JOB = {"name": "report", "schedule": DAILY, "topic": "work"}
CASES = [
    ("name", "", "is empty"),
    ("name", 7, "must be a string"),
    ("name", None, "may not be null"),
    ("name", "a\0b", "NUL"),
    ("name", "\ud800", "surrogate"),
    ("name", "n" * 201, "limit is 200"),
    ("topic", "wrok", "Did you mean 'work'?"),
    ("queue", "mial", "Did you mean 'mail'?"),
    ("schedule", "0 2 * * *", "not a dict"),
    ("schedule", {"kind": "cron", "expression": "0 0 30 2 *"}, "never fires"),
    ("schedule", DAILY | {"timezone": "Europe/Berln"}, "Europe/Berlin"),
    ("schedule", DAILY | {"zone": "UTC"}, "'zone' is unknown"),
    ("payload", float("nan"), "NaN"),
    ("payload", {"\0": 1}, "NUL"),
    ("payload", json.loads("[" * 65 + "]" * 65), "deeper than 64"),
    ("payload", "x" * 2**20, "1 MiB"),
    ("priority", "1", "whole number"),
    ("priority", True, "whole number"),
    ("priority", 2**31, "whole number"),
    ("missed", ["all"], "latest, all"),
    ("catch_up", 0, "more than 0"),
    ("catch_up", "1h", "seconds"),
    ("expires", 0, "more than 0"),
    ("jitter", float("inf"), "100 years"),
    ("starts_at", "2026-10-09T07:30:00", "naive"),
    ("starts_at", "2026-13-09T07:30:00Z", "not a time"),
    ("starts_at", "0001-01-01T00:00:00+14:00", "out of range"),
    ("paused", "false", "true or false"),
    ("priorty", 1, "Did you mean 'priority'?"),
    ("\ud800", 1, "not a field"),
]


@pytest.mark.parametrize(("field", "value", "message"), CASES, ids=lambda value: ascii(value)[:20])
def test_a_bad_value_is_a_400_that_names_its_field(api, field, value, message):
    response = api.post("jobs/", JOB | {field: value})
    assert (response.status_code, list(response.json())) == (400, [field])
    assert message in response.json()[field][0]
    assert not Job.objects.exists()
    assert not OutboxEvent.objects.exists()


def test_missing_wrong_and_unknown_fields_are_reported_together(api):
    assert set(api.post("jobs/", {"nmae": "x", "topic": 1}).json()) == {"name", "nmae", "topic", "schedule"}


def test_every_write_refuses_a_field_that_it_does_not_take(api):
    job = f"jobs/{jobs.create('report', Daily('09:00'), 'work').id}/"
    event = f"events/{jobs.trigger('report').id}/"
    actions = [f"{job}{action}/" for action in ("pause", "resume", "trigger", "backfill")]
    for path in (*actions, "events/", f"{event}retry/", f"{event}cancel/", "preview/", "inbox/ack/"):
        assert "not a field" in api.post(path, {"colour": "red"}).json()["colour"][0], path
    assert "cannot be changed" in api.patch(job, {"name": "other"}).json()["name"][0]
    assert list(api.delete(f"{job}?cancel_pending=yes").json()) == ["cancel_pending"]


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"null", b"\xff", b"[" * 100_000, b"1" * 5000], ids=lambda b: repr(b[:4])
)
def test_a_body_that_is_no_json_object_is_a_400(api, body):
    response = api.post("events/", body)
    assert (response.status_code, list(response.json())) == (400, ["non_field_errors"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_an_editor_saves_it_is_read(api, encoding):
    body = '{\r\n"topic": "work", "payload": "März"\r\n}\r\n'.encode(encoding)
    assert api.post("events/", body).json()["payload"] == "März"


def test_a_body_that_cannot_be_read_is_never_taken_for_an_empty_change(api, settings):
    path = f"jobs/{jobs.create('report', Daily('09:00'), 'work').id}/"
    form = {"data": "priority=1", "content_type": "application/x-www-form-urlencoded"}
    assert api.patch(path, **form).status_code == api.post(f"{path}pause/", **form).status_code == 415
    assert api.patch(path, b"", headers={"Transfer-Encoding": "chunked"}).status_code == 400
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 10
    assert api.patch(path, {"priority": 1}).status_code == 413
