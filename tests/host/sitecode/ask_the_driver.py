"""Prints what the checks and `db.explain` make of the driver that is named. It sets Django up by itself."""

import json
import sys

import django
from django.core import checks
from django.db import Error, connection

driver = sys.argv[1]
if driver == "psycopg2":
    sys.modules["psycopg"] = None  # Django prefers it.
django.setup()

from django.db.backends.postgresql.psycopg_any import IsolationLevel  # noqa: E402

from django_durable_sched import db  # noqa: E402

try:
    connection.cursor().execute("SELECT FROM absent")
except Error as error:
    explained = db.explain(error)

warned = []
for level in IsolationLevel:
    connection.settings_dict["OPTIONS"]["isolation_level"] = level
    if "durable_sched.W002" in [message.id for message in checks.run_checks()]:
        warned.append(level.name)
print(json.dumps({"driver": connection.Database.__name__, "explained": explained, "warned": sorted(warned)}))
