"""A connection that stays open and says nothing is given up. One that is busy with a long statement is not."""

import pytest
from django.db import connection

from django_durable_sched import outbox
from tests.support.pgbouncer import PgBouncer
from tests.support.proxy import Proxy

from .gated import LEASE, configure, wait_for_state

pytestmark = [pytest.mark.once, pytest.mark.postgres, pytest.mark.django_db(transaction=True)]
GAVE_UP = "has had no answer from the database"


@pytest.fixture(params=["direct", "PgBouncer"])
def proxy(request, site):
    """The site reaches its database through it."""
    database = connection.settings_dict
    if request.param == "PgBouncer":
        database = database | request.getfixturevalue("bouncer").django_settings(database["NAME"])
    with Proxy(database["PORT"]) as proxy:
        configure(site, database=database | {"PORT": proxy.port})
        yield proxy


@pytest.fixture
def bouncer(processes):
    with PgBouncer(connection.settings_dict["PORT"]) as bouncer:
        yield bouncer


def test_a_handlers_long_statement_is_left_alone(site, proxy):
    sleep = f"SELECT pg_sleep({1.5 * LEASE.total_seconds()})"
    events = [outbox.publish(topic, sleep) for topic in ("sql", "atomic-sql")]

    scheduler = site.start("runscheduler")

    wait_for_state("done", *events)
    assert GAVE_UP not in scheduler.output
