"""Gives each pytest run a database of its own, and sets the markers by which `make` selects tests.

This is a plugin, not part of conftest.py, because it must act before pytest-django reads the settings.
"""

import gc
import os
import tempfile
from pathlib import Path

import pytest

from .postgres import Postgres
from .process import Process
from .sandbox import Sandbox

TESTS = Path(__file__).parents[1]
FOLDER_MARKERS = {"schedules": "once", **dict.fromkeys(["admin", "api", "cli", "importers"], "frontend")}


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="run on a throwaway PostgreSQL instead of SQLite")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    if "PYTEST_XDIST_WORKER" in os.environ:
        return  # A worker inherits the address, and pytest-django adds a suffix to its database's name.
    if early_config.known_args_namespace.postgres:
        server = Postgres(max_connections=300)
        early_config.add_cleanup(server.destroy)
        url = server.start().url()
    else:
        directory = tempfile.TemporaryDirectory(prefix="sched-sqlite-")
        early_config.add_cleanup(directory.cleanup)
        url = f"sqlite:///{directory.name}/test.sqlite3"
    os.environ["SCHED_TEST_DATABASE_URL"] = url


@pytest.hookimpl(tryfirst=True)  # `-m` must see the markers that are added here.
def pytest_collection_modifyitems(config, items):
    other_database = "sqlite" if config.option.postgres else "postgres"
    for item in items:
        for folder, marker in FOLDER_MARKERS.items():
            if item.path.is_relative_to(TESTS / folder):
                item.add_marker(marker)
        if "processes" in getattr(item, "fixturenames", ()):
            item.add_marker("process")
    # Not `item.keywords`, which also holds the names of directories and parameters.
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other_database)])
    items[:] = [item for item in items if not item.get_closest_marker(other_database)]


def pytest_collection_finish():
    gc.freeze()  # Or every full garbage collection would go through all that the test modules have imported.


@pytest.fixture(scope="session")
def processes():
    """A fixture that starts a server, a browser or a site asks for this one, which marks its tests `process`."""


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only a test that is marked `process` may start one, so `make check` stays quick and needs no system package."""

    def refuse(self, *args, **kwargs):
        pytest.fail("This test starts a process. Mark it `process`, or have its fixture ask for `processes`.")

    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("process"):
            patch.setattr(Sandbox, "__init__", refuse)  # Every server has one.
            patch.setattr(Process, "__init__", refuse)
        return (yield)


def pytest_report_header(config):
    return f"database: {os.environ['SCHED_TEST_DATABASE_URL']}"
