"""What any release stored opens after `migrate`. How it goes on is tested in that release's folder."""

import json

import pytest
from django.db import connection
from django.utils.module_loading import import_string

from django_durable_sched.models import OutboxEvent

from . import readings

pytestmark = pytest.mark.usefixtures("upgraded")


def test_every_job_event_and_notification_reads_as_it_did(release):
    then, now = json.loads((release.folder / f"{connection.vendor}.json").read_text()), readings.read()

    assert now.keys() == then.keys()
    for name, record in then.items():
        assert {key: value for key, value in now[name].items() if key in record} == record, name


def test_the_class_of_every_stored_error_can_be_imported():
    paths = {error["type"] for event in OutboxEvent.objects.all() for error in event.errors}

    assert "django_durable_sched.engine.errors.HandlerStopped" in paths
    for path in paths:
        assert issubclass(import_string(path), BaseException), path
