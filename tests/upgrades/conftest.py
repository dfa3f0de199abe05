import runpy
from contextlib import ExitStack
from functools import cache

import pytest
from django.core.management import call_command
from django.db import connection

from . import databases, sites
from .releases import RELEASES


@pytest.fixture(params=RELEASES, ids=str)
def release(request):
    return request.param


@pytest.fixture
def site_settings(settings, tmp_path):
    """This process has the settings of the sites."""
    for name, value in (sites.SETTINGS | {"LEDGER": str(tmp_path / "ledger")}).items():
        setattr(settings, name, value)
    return settings


@pytest.fixture(scope="session")
def _migrated_dump():
    """Loads and migrates each release's dump once."""
    with ExitStack() as stack:

        @cache
        def load(release):
            database = stack.enter_context(databases.new(connection.settings_dict))
            databases.execute(database, (release.folder / f"{connection.vendor}.sql").read_text(encoding="utf-8"))
            with databases.as_default(database):
                call_command("migrate", "durable_sched", verbosity=0)
            return database

        yield load


@pytest.fixture
def upgraded(release, _migrated_dump, site_settings, django_db_blocker):
    """This process is the release's site after an upgrade: its data, migrated, and its `jobs`, on today's code."""
    with (
        django_db_blocker.unblock(),
        databases.new(_migrated_dump(release), copy=True) as database,
        databases.as_default(database),
    ):
        runpy.run_module(f"{release.app}.jobs")  # An import would register its handlers for the first test alone.
        yield database
