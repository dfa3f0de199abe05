"""Whatever a handler does to its session, the next finds it as the site set it up."""

from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest
from django.db import connection

from django_durable_sched import outbox
from tests.crashes.nodes import ended
from tests.support.notes import notes
from tests.support.pgbouncer import PgBouncer

SITECODE = Path(__file__).with_name("sitecode")
KINDS = ("plain", "atomic", "async", "subprocess")
ROUTES = ["callproc", "function", "driver's cursor", "trigger", "listen", "held cursor", "temporary table"]
ROUTES += ["advisory lock", "the site's setting", "time zone", "role"]
#: After these, the connection may be a new one.
COSTLY_ROUTES = ["prepare", "driver's option"]
CLEAN = {"tenant": "", "temporary": False, "prepared": 0, "listening": 0, "cursors": 0, "locks": 0, "read only": False}
SET_UP = {"region": "eu", "zone": "Asia/Tokyo", "wrapped": 1}

pytestmark = [pytest.mark.once, pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def role(transactional_db):
    """The role that the site assumes. It owns a function and a trigger that choose a tenant."""
    name = f"shop_{uuid4().hex}"
    with connection.cursor() as cursor:
        cursor.execute(f"""
            CREATE ROLE {name} SUPERUSER; SET ROLE {name};
            CREATE FUNCTION enter_tenant(name text) RETURNS text LANGUAGE sql
                AS $$ SELECT set_config('app.tenant', name, false) $$;
            CREATE TABLE visit (tenant text);
            CREATE FUNCTION on_visit() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN PERFORM enter_tenant(NEW.tenant); RETURN NEW; END $$;
            CREATE TRIGGER on_visit BEFORE INSERT ON visit FOR EACH ROW EXECUTE FUNCTION on_visit();
            RESET ROLE
        """)
    yield name
    with connection.cursor() as cursor:
        cursor.execute(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


@pytest.fixture
def start(role, site):
    def start(driver="psycopg", options=None, pooler=None):
        database = connection.settings_dict | {"TIME_ZONE": SET_UP["zone"], "CONN_MAX_AGE": None}
        database["OPTIONS"] = {"assume_role": role, **(options or {})}
        if pooler:
            database |= stack.enter_context(PgBouncer(database["PORT"], **pooler)).django_settings(database["NAME"])
        site.configure(jobs=SITECODE / "soiling.py", database=database, durable_sched={"POLL_INTERVAL": 0.05})
        site.write("psycopg2_settings.py", SITECODE / "psycopg2_settings.py")
        settings = "psycopg2_settings" if driver == "psycopg2" else "site_settings"
        site.start("runscheduler", "--threads", "1", env={"DJANGO_SETTINGS_MODULE": settings})
        return CLEAN | SET_UP | {"role": role, "driver": driver}

    with ExitStack() as stack:
        yield start


def found_after(site, kind, routes):
    """How the next handler found the session after each route, and the routes after which it was another."""
    events = [outbox.publish(kind, route) for route in [*routes, "nothing"]]
    assert ended(*events) == [("done", 1)] * len(events), [event.errors for event in events]
    seen = notes(kind, site)
    backends = [each.pop("backend") for each in seen]
    reconnected = {route for index, route in enumerate(routes) if backends[index] != backends[index + 1]}
    return dict(zip(routes, seen[1:], strict=True)), reconnected


@pytest.mark.parametrize(
    "setup",
    [
        {},
        {"driver": "psycopg2"},
        {"options": {"server_side_binding": True, "prepare_threshold": 1}},
        {"pooler": {"pool_mode": "session"}},
    ],
    ids=["psycopg", "psycopg2", "prepared statements", "PgBouncer"],
)
def test_each_kind_of_handler_finds_a_clean_session_on_the_same_connection(site, start, setup):
    clean, routes = start(**setup), ROUTES + COSTLY_ROUTES

    for kind in KINDS:
        found, reconnected = found_after(site, kind, routes)

        assert found == dict.fromkeys(routes, clean), kind
        assert reconnected <= set(COSTLY_ROUTES), kind


def test_a_session_that_pgbouncer_hands_on_after_each_transaction_is_clean_too(site, start):
    # With one server connection, each handler is sure to get the session of the last. So do the node's own loops,
    # even while a handler runs, and another role would lock them out.
    clean = start(pooler={"pool_mode": "transaction", "default_pool_size": 1})
    routes = [route for route in ROUTES if route != "role"]

    for kind in KINDS:
        assert found_after(site, kind, routes)[0] == dict.fromkeys(routes, clean), kind


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_a_handler_that_asks_the_driver_for_rows_as_dicts_does_not_give_them_to_the_next(site, start, driver):
    clean = start(driver)

    assert found_after(site, "plain", ["row factory"])[0] == {"row factory": clean}


def test_a_statement_that_prepare_left_on_pgbouncers_connection_is_not_there_for_the_next(site, start):
    clean = start(pooler={"pool_mode": "transaction", "default_pool_size": 1})

    assert found_after(site, "plain", ["prepare"])[0] == {"prepare": clean}
