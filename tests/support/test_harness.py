"""The helpers that other tests lean on do what they say."""

import os
import signal
import threading
from pathlib import Path

import psycopg
import pytest

from tests.support import wait_until
from tests.support.pgbouncer import PgBouncer
from tests.support.ports import is_listening
from tests.support.postgres import Postgres
from tests.support.process import Process, is_alive
from tests.support.sandbox import Sandbox
from tests.support.waiting import join
from tests.testapp.models import Ledger

SITECODE = Path(__file__).with_name("sitecode")


@pytest.mark.django_db(transaction=True)
def test_a_site_and_a_thread_share_the_test_database(site, in_thread):
    site.configure(jobs="LABEL = 'process'")
    with in_thread(Ledger.objects.create, label="thread"):
        site.run(SITECODE / "write_label.py", 1)
    assert sorted(Ledger.objects.values_list("label", flat=True)) == ["process 1", "thread"]


def test_a_threads_error_reaches_the_test(in_thread):
    with pytest.raises(ZeroDivisionError), in_thread(lambda: 1 / 0):
        pass


def test_joining_a_thread_that_hangs_fails():
    gate = threading.Event()
    thread = threading.Thread(target=gate.wait, name="The sleeper", daemon=True)
    thread.start()
    with pytest.raises(AssertionError, match="The sleeper was still running"):
        join(thread, 0)
    gate.set()
    join(thread)


def test_a_wait_that_times_out_shows_its_condition():
    with pytest.raises(AssertionError, match=r"Still \[\] after 0 s: .*sorted"):
        wait_until(lambda: sorted([]), timeout=0)


@pytest.mark.parametrize("start", [lambda: Sandbox("server"), lambda: Process(["true"], Path(os.devnull))])
def test_a_test_that_is_not_marked_cannot_start_a_process(start):
    with pytest.raises(pytest.fail.Exception, match="Mark it `process`"):
        start()


@pytest.mark.once
def test_orphans_are_killed_even_in_a_session_of_their_own(site):
    parent = site.start(SITECODE / "start_a_session.py").wait_for_output("ready")
    parent.signal(signal.SIGKILL)
    parent.wait()
    [orphan] = parent.descendants()
    parent.destroy()
    assert not is_alive(orphan)


@pytest.mark.once
@pytest.mark.process
def test_a_cluster_survives_a_crash_and_fails_over_to_its_replica():
    with Postgres() as primary, primary.replica(synchronous=True) as replica:
        primary.create_database("shop")
        primary.stop("immediate")
        primary.start()
        with PgBouncer(primary.port) as pool, psycopg.connect(pool.url("shop")) as client:
            client.execute("CREATE TABLE sale AS SELECT 1 AS id")
        primary.stop("immediate")
        replica.promote()
        replica.execute("INSERT INTO sale VALUES (2)", dbname="shop")
        assert replica.execute("SELECT id FROM sale ORDER BY id", dbname="shop") == [(1,), (2,)]
    assert not any(is_listening(server.port) for server in (primary, replica, pool))
    assert not replica.data.exists()
