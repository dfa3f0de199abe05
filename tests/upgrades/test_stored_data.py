"""What any release stored opens after `migrate`. How it goes on is tested in that release's folder."""

import json

import pytest
from django.db import connection
from django.utils.module_loading import import_string

from django_durable_sched.models import OutboxEvent

from . import readings

pytestmark = pytest.mark.usefixtures("upgraded")

MOVED_ERRORS = {
    "django_durable_sched.codec.TooLarge": "django_durable_sched.exceptions.TooLarge",
    "django_durable_sched.schemas.SchemaGone": "django_durable_sched.exceptions.SchemaGone",
}


def kind(name):
    return name.split()[0]


def as_it_may_read_now(release, then, now):
    """An event's record, with the changes that 0.3 makes to what an earlier release stored."""
    errors = [error | {"type": MOVED_ERRORS.get(error["type"], error["type"])} for error in then["errors"]]
    expected = then | {"steps": readings.without_result(then["steps"]), "errors": errors}
    expected["job"] = expected.pop("job_id")
    if "result" not in then:  # 0.1 showed it only among the steps
        expected["result"] = json.loads((then["steps"] or {}).get(readings.RESULT, "null"))
    # 0.2 gave the values of only the first few of the steps that it listed.
    finished = {step["name"] for step in then.get("step_list", ()) if step["state"] != "waiting"}
    expected["steps"] = {name: now["steps"][name] for name in finished & now["steps"].keys()} | expected["steps"]
    if "step_list" in then:  # a step of 0.1 had no time, and is given its event's
        times = {step["name"]: step["created_at"] for step in now["step_list"]}
        expected["step_list"] = [
            step | {"created_at": step["created_at"] or times[step["name"]], "keys": [], "detail": ""}
            for step in then["step_list"]
        ]
    if then["payload"] in release.batch_members and now["state"] == "running":
        expected["state"] = "running"
    return expected


def test_everything_reads_as_it_did(release):
    then, now = readings.recorded(release, connection.vendor), readings.read()

    kinds = set(map(kind, then))
    assert {name for name in now if kind(name) in kinds} == then.keys()
    for name, record in then.items():
        expected = as_it_may_read_now(release, record, now[name]) if kind(name) == "event" else record
        assert {key: value for key, value in now[name].items() if key in expected} == expected, name


def test_the_class_of_every_stored_error_can_be_imported():
    paths = {error["type"] for event in OutboxEvent.objects.all() for error in event.errors}

    assert any(path.startswith("django_durable_sched.") for path in paths)
    for path in paths:
        assert issubclass(import_string(path), BaseException), path
