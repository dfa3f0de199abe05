import pytest
from django.db import connection

from django_durable_sched.models import OutboxEvent


@pytest.mark.postgres
@pytest.mark.django_db
def test_the_events_tables_thresholds_do_not_grow_with_its_history():
    with connection.cursor() as cursor:
        options = "SELECT (pg_options_to_table(reloptions)).* FROM pg_class WHERE oid = %s::regclass"
        cursor.execute(options, [OutboxEvent._meta.db_table])
        found = dict(cursor.fetchall())

    for work in ("vacuum", "vacuum_insert", "analyze"):
        assert float(found[f"autovacuum_{work}_scale_factor"]) == 0
        assert 1000 <= int(found[f"autovacuum_{work}_threshold"]) <= 100_000
