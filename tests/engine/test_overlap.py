"""In a backlog of quick events, a worker stores outcomes on a second connection while it claims."""

from collections import Counter

import pytest
from django.db import connection

from django_durable_sched import outbox
from django_durable_sched.models import OutboxEvent
from tests.support.stories import wait_for_states
from tests.testapp.models import Ledger

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]

EVENTS = 6000


@pytest.fixture
def when_not_the_claimers_connection(transactional_db):
    """Runs PL/pgSQL as an event is marked done by a session that has claimed none."""

    def install(action):
        with connection.cursor() as cursor:
            cursor.execute(f"""
                CREATE FUNCTION on_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                    IF NEW.state = 'running' THEN PERFORM set_config('test.claims', 'yes', false);
                    ELSIF current_setting('test.claims', true) IS NULL THEN {action};
                    END IF;
                    RETURN NEW;
                END $$;
                CREATE TRIGGER on_change BEFORE UPDATE ON {OutboxEvent._meta.db_table}
                    FOR EACH ROW EXECUTE FUNCTION on_change()
            """)

    yield install
    with connection.cursor() as cursor:
        cursor.execute("DROP FUNCTION on_change CASCADE")


def drain(start_worker):
    runs = []
    outbox.handler("work")(lambda event: runs.append(event.payload))
    outbox.publish_many("work", range(EVENTS))
    start_worker()
    wait_for_states(done=EVENTS)
    assert Counter(runs) == Counter(range(EVENTS))


def test_the_second_connection_stores_outcomes(start_worker, when_not_the_claimers_connection):
    when_not_the_claimers_connection(f"INSERT INTO {Ledger._meta.db_table} (label, value, pid) VALUES ('', 0, 0)")

    drain(start_worker)

    assert Ledger.objects.exists()


def test_the_first_stores_what_the_second_could_not(start_worker, when_not_the_claimers_connection, caplog):
    when_not_the_claimers_connection("PERFORM pg_terminate_backend(pg_backend_pid())")

    drain(start_worker)

    assert "second connection" in caplog.text
