import time
from threading import Event

import pytest
from django.db import connection, connections, transaction

from django_durable_sched import consistency, outbox
from django_durable_sched.consistency import FenceTimedOut, ProjectionMissing, cached, wait_for_fence
from django_durable_sched.models import OutboxEvent
from tests.testapp.models import Ledger

from .cluster import catch_up, databases, pause, resume
from .conftest import ROUTER
from .events import FOR_EVER, finish

pytestmark = pytest.mark.once


def write():
    Ledger.objects.create(label="order")
    return consistency.receipt()


def count_on_replica():
    return Ledger.objects.using("replica").count()


def test_the_fence_holds_while_replay_is_paused_and_clears_on_resume(replica):
    pause(replica)
    receipt = write()
    started = time.monotonic()
    outcome = wait_for_fence(receipt, using="replica", timeout=0.5, poll=FOR_EVER)
    assert time.monotonic() - started >= 0.5
    assert isinstance(outcome.warning, FenceTimedOut)
    assert outcome.warning.using == "replica"
    assert outcome.warning.lag_ms >= 500
    resume(replica)
    assert wait_for_fence(receipt, using="replica", timeout=30).cleared
    assert count_on_replica() == 1


def test_a_fence_that_is_waiting_clears_when_replay_resumes(replica, in_thread):
    pause(replica)
    receipt, looked = write(), Event()

    def wait():
        def note(execute, *arguments):
            result = execute(*arguments)
            looked.set()
            return result

        with connections["replica"].execute_wrapper(note):
            return wait_for_fence(receipt, using="replica", timeout=25).cleared, count_on_replica()

    with in_thread(wait) as waiting:
        assert looked.wait(30)
        resume(replica)
    assert waiting.result() == (True, 1)


def test_a_commit_that_did_not_wait_for_the_disk_is_still_covered(replica):
    pause(replica)
    connection.cursor().execute("SET synchronous_commit = off")
    for _ in range(20):
        assert not wait_for_fence(write(), using="replica", timeout=0).cleared


def test_an_event_that_the_replica_has_not_seen_is_not_taken_for_pruned(replica, primary):
    pause(replica)
    event = outbox.publish("work")
    receipt = consistency.receipt(event)
    assert isinstance(wait_for_fence(receipt, using="replica", timeout=0).warning, FenceTimedOut)
    resume(replica)
    catch_up(replica, primary)
    pause(replica)
    finish(event)
    assert wait_for_fence(receipt, using="replica", timeout=0).warning == ProjectionMissing((event.pk,))
    OutboxEvent.objects.all().delete()
    resume(replica)
    assert wait_for_fence(receipt, using="replica", timeout=30).cleared


def test_a_snapshot_on_the_replica_from_before_the_write_does_not_clear(replica, primary):
    with transaction.atomic(using="replica"):
        connections["replica"].cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert count_on_replica() == 0
        receipt = write()
        catch_up(replica, primary)
        assert not wait_for_fence(receipt, using="replica", timeout=0).cleared


def test_a_replica_that_is_down_times_out_and_the_fence_works_again_once_it_is_back(replica):
    receipt = write()
    assert wait_for_fence(receipt, using="replica", timeout=30).cleared
    replica.stop("immediate")
    assert isinstance(wait_for_fence(receipt, using="replica", timeout=0.1).warning, FenceTimedOut)
    replica.start()
    assert wait_for_fence(receipt, using="replica", timeout=30).cleared


def test_a_value_computed_later_on_a_lagging_replica_is_not_served_to_the_holder(replica, primary):
    pause(replica)
    receipt = write()
    assert cached("orders", count_on_replica, using="replica") == 0
    resume(replica)
    catch_up(replica, primary)
    assert cached("orders", count_on_replica, using="replica") == 0
    assert cached("orders", count_on_replica, using="replica", receipt=receipt) == 1
    assert cached("orders", lambda: "recomputed", using="replica", receipt=receipt) == 1


class EventsElsewhere:
    def db_for_write(self, model, **hints):
        return "sched" if model._meta.app_label == "durable_sched" else None

    db_for_read = db_for_write


def test_with_events_in_another_database_the_replica_must_have_what_their_handlers_wrote(replica, primary, settings):
    primary.execute("DROP DATABASE IF EXISTS sched")
    primary.execute("CREATE DATABASE sched TEMPLATE postgres")
    settings.DATABASE_ROUTERS = [ROUTER, EventsElsewhere()]
    aliases = {"default": primary.django_settings(), "replica": replica.django_settings()}
    with databases(**aliases, sched=primary.django_settings("sched")):
        event = outbox.publish("work")
        assert OutboxEvent.objects.get()._state.db == "sched"
        receipt = consistency.receipt(event)
        catch_up(replica, primary)
        pause(replica)
        for alias in (None, "replica", "sched"):
            assert wait_for_fence(receipt, using=alias, timeout=0).warning == ProjectionMissing((event.pk,))
        Ledger.objects.create(label="projection")
        finish(event)
        assert wait_for_fence(receipt, timeout=0).cleared
        assert not wait_for_fence(receipt, using="replica", timeout=0).cleared
        resume(replica)
        assert wait_for_fence(receipt, using="replica", timeout=30).cleared
        assert count_on_replica() == 1
