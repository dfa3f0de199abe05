"""Handlers of each kind that note how they find their session, and then soil it by the route in their payload."""

from asgiref.sync import sync_to_async
from django.db import connection, transaction
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from django_durable_sched import outbox
from tests.support.notes import note

LOOK = """
    SELECT pg_backend_pid(), coalesce(current_setting('app.tenant', true), ''), current_setting('app.region', true),
        current_user::text, current_setting('TimeZone'), to_regclass('pg_temp.basket') IS NOT NULL,
        (SELECT count(*) FROM pg_prepared_statements WHERE from_sql),
        (SELECT count(*) FROM pg_listening_channels() name WHERE name = 'orders'),
        (SELECT count(*) FROM pg_cursors WHERE name = 'held'),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 4711 AND pid = pg_backend_pid())
    WHERE 1 = %s
"""
SEEN = ("backend", "tenant", "region", "role", "zone", "temporary", "prepared", "listening", "cursors", "locks")
STATEMENTS = {
    "nothing": "SELECT 1",
    "function": "SELECT enter_tenant(name) FROM (VALUES ('acme')) customer (name)",
    "trigger": "INSERT INTO visit VALUES ('acme')",
    "listen": "LISTEN orders",
    "held cursor": "DECLARE held CURSOR WITH HOLD FOR SELECT 1",
    "temporary table": "CREATE TEMPORARY TABLE basket (item int)",
    "advisory lock": "SELECT pg_advisory_lock(4711)",
    "the site's setting": "SELECT set_config('app.region', 'us', false)",
    "time zone": "SELECT set_config('TimeZone', 'America/Lima', false)",
    "role": "SELECT set_config('role', 'pg_monitor', false)",
    "prepare": "PREPARE mine AS SELECT 1",
}


def passing_on(execute, *arguments):
    return execute(*arguments)


@receiver(connection_created)
def set_up(connection, **kwargs):
    with connection.cursor() as cursor:
        cursor.execute("SET app.region = 'eu'")
    if passing_on not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, passing_on)


def read_only_option():
    return "readonly" if connection.Database.__name__ == "psycopg2" else "read_only"


def give_rows_as_dicts():
    if connection.Database.__name__ == "psycopg2":
        from psycopg2.extras import RealDictCursor

        connection.connection.cursor_factory = RealDictCursor
    else:
        from psycopg.rows import dict_row

        connection.connection.row_factory = dict_row


def look_and_soil(event):
    with connection.cursor() as cursor:
        for _ in range(3):  # so that a driver that prepares statements has done so
            cursor.execute(LOOK, [1])
        row, driver = cursor.fetchone(), connection.connection
        seen = dict(zip(SEEN, row, strict=True)) if isinstance(row, tuple) else {"backend": 0, "rows": "dicts"}
        seen |= {"read only": bool(getattr(driver, read_only_option())), "driver": connection.Database.__name__}
        note(event.topic, seen | {"wrapped": connection.execute_wrappers.count(passing_on)})
        match event.payload:
            case "callproc":
                cursor.callproc("set_config", ["app.tenant", "acme", False])
            case "driver's cursor":
                with driver.cursor() as own:
                    own.execute("SET app.tenant = 'acme'")
            case "driver's option":  # which cannot change in a transaction
                transaction.on_commit(lambda: setattr(driver, read_only_option(), True))
            case "row factory":
                transaction.on_commit(give_rows_as_dicts)
            case route:
                cursor.execute(STATEMENTS[route])


ONE_BY_ONE = {"concurrency": 1, "max_attempts": 2, "backoff": 0}
outbox.handler("plain", **ONE_BY_ONE)(look_and_soil)
outbox.handler("atomic", atomic=True, **ONE_BY_ONE)(look_and_soil)
outbox.handler("subprocess", timeout=60, **ONE_BY_ONE)(look_and_soil)


@outbox.handler("async", **ONE_BY_ONE)
async def on_the_loop(event):
    await sync_to_async(look_and_soil)(event)
