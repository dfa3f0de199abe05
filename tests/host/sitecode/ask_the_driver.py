"""Prints what the store and `db.explain` make of the driver that is named. It sets Django up by itself."""

import json
import sys

import django
from django.db import Error, connection

driver = sys.argv[1]
if driver == "psycopg2":
    sys.modules["psycopg"] = None  # Django prefers it.
django.setup()

from django.db.backends.postgresql.psycopg_any import IsolationLevel  # noqa: E402

from django_durable_sched import db  # noqa: E402
from django_durable_sched.store.dialects import drivers  # noqa: E402

try:
    connection.cursor().execute("SELECT FROM absent")
except Error as error:
    explained = db.explain(error)

strict = []
for level in IsolationLevel:
    if drivers.keeps_one_snapshot(level):
        strict.append(level.name)
print(json.dumps({"driver": connection.Database.__name__, "explained": explained, "strict": sorted(strict)}))
