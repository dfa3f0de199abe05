from pathlib import Path

import pytest
from django.db import connection

from django_durable_sched import outbox
from tests.crashes.nodes import QUICK, ended
from tests.support.proxy import Proxy

SITECODE = Path(__file__).with_name("sitecode")

pytestmark = [pytest.mark.once, pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def test_a_silent_statement_is_ended_with_psycopg2_under_a_backend_that_wraps_its_cursor(site):
    site.write("counting/base.py", SITECODE / "counting_backend.py")
    site.write("psycopg2_settings.py", SITECODE / "psycopg2_settings.py")
    with Proxy(connection.settings_dict["PORT"]) as proxy:
        database = connection.settings_dict | {"ENGINE": "counting", "PORT": proxy.port, "CONN_MAX_AGE": None}
        site.configure(SITECODE / "retrying.py", database=database, durable_sched=QUICK)
        scheduler = site.start("runscheduler", "--threads", "1", env={"DJANGO_SETTINGS_MODULE": "psycopg2_settings"})
        ended(outbox.publish("write"))

        proxy.go_silent()

        scheduler.wait_for_output("The worker has had no answer from the database")
        assert ended(outbox.publish("write"))[0][0] == "done"
