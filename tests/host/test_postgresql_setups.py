"""Real nodes with other drivers, backends, roles and server settings than ours."""

from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.utils import timezone

from django_durable_sched import jobs, outbox
from django_durable_sched.models import Leader, Node
from django_durable_sched.schedules import Once
from tests.support import wait_until
from tests.support.stories import reloaded, wait_for_states
from tests.testapp.models import Ledger

SITECODE = Path(__file__).with_name("sitecode")

pytestmark = [pytest.mark.once, pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchall() if cursor.description else None


def with_options(site, **options):
    return site.configure(database=connection.settings_dict | {"OPTIONS": options})


@pytest.fixture
def psycopg2_site(site):
    site.write("psycopg.py", "raise ImportError('psycopg 3 is not installed')")
    return site


def drivers_after_wake_ups(site):
    """Run jobs that the node can only hear of by a wake-up, and return the drivers that their handlers had."""
    site.configure(jobs=SITECODE / "report_in.py", durable_sched={"POLL_INTERVAL": 600, "LEADER_LEASE": 600})
    scheduler = site.start("runscheduler")
    wait_until(lambda: Node.objects.filter(role="worker").exists() and Leader.objects.exclude(token="").exists())
    for topic in ("thread", "subprocess"):
        outbox.handler(topic)(print)
        jobs.create(topic, Once(timezone.now() + timedelta(seconds=0.5)), topic, payload="driver")
        wait_for_states(topic, done=1, timeout=30)
    assert scheduler.stop() == 0
    assert [word for word in ("WARNING", "ERROR", "Traceback", "polls") if word in scheduler.output] == []
    return set(Ledger.objects.values_list("label", flat=True))


def test_wake_ups_work_with_psycopg2(psycopg2_site):
    assert drivers_after_wake_ups(psycopg2_site) == {"psycopg2"}


def test_wake_ups_work_with_a_wrapped_backend_that_has_an_option_of_its_own(site):
    site.write("wrapped/base.py", SITECODE / "wrapped_backend.py")
    site.configure(database=connection.settings_dict | {"ENGINE": "wrapped", "OPTIONS": {"MAX_CONNS": 20}})

    assert drivers_after_wake_ups(site) == {"psycopg"}


@pytest.fixture
def repeatable_read():
    database = connection.ops.quote_name(connection.settings_dict["NAME"])
    execute(f"ALTER DATABASE {database} SET default_transaction_isolation = 'repeatable read'")
    yield
    execute(f"ALTER DATABASE {database} RESET default_transaction_isolation")


def test_an_atomic_handler_outlasts_heartbeats_under_repeatable_read(site, repeatable_read):
    event = outbox.publish("slow")
    site.configure(jobs=SITECODE / "outlasts_heartbeats.py", durable_sched={"WORKER_LEASE": 2}).start("runscheduler")

    wait_for_states(done=1)

    assert reloaded(event).attempts == 1


@pytest.fixture
def roles(transactional_db):
    """The role "visitor" may log in, and has rights only once it has assumed the role "owner"."""
    execute("CREATE ROLE owner IN ROLE pg_read_all_data, pg_write_all_data")
    execute("CREATE ROLE visitor LOGIN NOINHERIT IN ROLE owner")
    yield
    execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'visitor'")
    execute("DROP ROLE visitor, owner")


def test_under_an_assumed_role_the_session_of_a_handler_that_timed_out_is_ended(site, roles):
    stock, event = Ledger.objects.create(label="stock"), outbox.publish("stuck")
    database = connection.settings_dict | {"USER": "visitor", "OPTIONS": {"assume_role": "owner"}}
    site.configure(jobs=SITECODE / "stuck_in_a_statement.py", database=database).start("runscheduler")
    sleeping = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND usename = 'visitor'"
    wait_until(lambda: execute(sleeping))

    wait_for_states(dead=1)

    wait_until(lambda: not execute(sleeping))
    assert "timed out" in reloaded(event).reason
    assert execute(f"SELECT value FROM testapp_ledger WHERE id = {stock.id} FOR UPDATE") == [(0,)]


def test_a_schema_that_django_tenants_sets_is_its_handlers_alone(site, request):
    execute("CREATE SCHEMA acme; CREATE SCHEMA globex")
    request.addfinalizer(lambda: execute("DROP SCHEMA acme, globex"))
    database = connection.settings_dict | {"ENGINE": "django_tenants.postgresql_backend"}
    site.configure(jobs=SITECODE / "schemas.py", database=database)
    wanted = {
        outbox.publish(topic, schema).id: schema or "public"
        for topic in ("plain", "atomic", "async")
        for schema in ("acme", "globex", "")
    }

    site.start("runscheduler", "--threads", 1)

    wait_for_states(done=9, timeout=30)
    assert dict(Ledger.objects.values_list("value", "label")) == wanted
