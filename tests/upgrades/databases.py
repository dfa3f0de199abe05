"""Databases of a test's own, beside the suite's, and their dumps as plain SQL."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psycopg
from django.db import connection

from tests.support.postgres import find_binaries

# Comments, psql's own commands, and session settings, of which each version of PostgreSQL knows a different set.
_NOT_PORTABLE = re.compile(r"^(--.*|\\.*|SET \w+ = .*;|SELECT pg_catalog\.set_config.*;|)\n", re.MULTILINE)


def vendor(database):
    return database["ENGINE"].rpartition(".")[2].removesuffix("3")


@contextmanager
def new(like, *, copy=False):
    """An entry for `DATABASES`: a database on the same server as `like`, empty or a copy of it."""
    if vendor(like) == "sqlite":
        with TemporaryDirectory(prefix="sched-upgrade-") as directory:
            name = str(Path(directory, "db.sqlite3"))
            if copy:
                shutil.copy(like["NAME"], name)
            yield like | {"NAME": name}
    else:
        name, server = f"upgrade_{uuid4().hex}", like | {"NAME": "postgres"}
        execute(server, f"CREATE DATABASE {name} TEMPLATE {like['NAME'] if copy else 'template0'}")
        try:
            yield like | {"NAME": name}
        finally:
            execute(server, f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def as_default(database):
    """Point this process at another database, in the way that Django's test runner does."""
    before = connection.settings_dict["NAME"]
    connection.close()
    connection.settings_dict["NAME"] = database["NAME"]
    try:
        yield
    finally:
        connection.close()
        connection.settings_dict["NAME"] = before


def execute(database, script):
    if vendor(database) == "sqlite":
        with closing(sqlite3.connect(database["NAME"])) as opened:
            opened.executescript(script)
    else:
        with psycopg.connect(_url(database), autocommit=True) as opened:
            opened.execute(script)


def dump(database):
    if vendor(database) == "sqlite":
        with closing(sqlite3.connect(database["NAME"])) as opened:
            return "".join(f"{statement}\n" for statement in opened.iterdump())
    command = [find_binaries() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", _url(database)]
    return _NOT_PORTABLE.sub("", subprocess.check_output(command, encoding="utf-8"))


def _url(database):
    return "postgresql://{USER}@{HOST}:{PORT}/{NAME}".format_map(database)
