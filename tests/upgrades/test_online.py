"""Migrations let the site go on while they wait."""

import threading

import pytest
from django.apps import apps
from django.db import connection, transaction
from django.db.migrations.state import ProjectState

from django_durable_sched import outbox
from django_durable_sched.migrations._online import AddIndexConcurrently, LockTables
from django_durable_sched.models import OutboxEvent
from tests.support.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def apply(operation, atomic):
    state = ProjectState.from_apps(apps)
    with connection.schema_editor(atomic=atomic) as editor:
        operation.database_forwards("durable_sched", editor, state, state)


@pytest.mark.postgres
def test_publishing_goes_on_while_a_migration_waits_for_a_long_transaction(in_thread):
    reading, finish = threading.Event(), threading.Event()

    def long_report():
        with transaction.atomic():
            OutboxEvent.objects.count()
            reading.set()
            assert finish.wait(60)

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted AND mode = 'AccessExclusiveLock'")
            return cursor.fetchone()

    with in_thread(long_report):
        assert reading.wait(30)
        with in_thread(apply, LockTables("outboxevent"), True) as migration:
            wait_until(is_waiting)
            outbox.publish("work")  # behind a plain ALTER TABLE, this would wait for the report
            assert not migration.done()
            finish.set()


def test_an_index_can_be_built_again_after_an_interruption():
    [index] = [index for index in OutboxEvent._meta.indexes if index.name == "sched_event_topic"]

    apply(AddIndexConcurrently("outboxevent", index), False)

    with connection.cursor() as cursor:
        assert index.name in connection.introspection.get_constraints(cursor, OutboxEvent._meta.db_table)
