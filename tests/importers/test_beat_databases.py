"""Beat's tables on one alias and the jobs on another, in a site that no longer has beat among its apps."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.once

SITECODE = Path(__file__).with_name("sitecode")


def test_rows_are_read_and_switched_off_on_their_own_alias_with_no_celery_app(make_site, tmp_path):
    databases = {
        alias: {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / alias)} for alias in ("default", "jobs")
    }
    site = make_site(databases["default"])
    site.write("router.py", SITECODE / "jobs_router.py")
    site.configure(
        DATABASES=databases,
        DATABASE_ROUTERS=["router.Router"],
        INSTALLED_APPS=["django_celery_beat", "django_durable_sched"],
        MIDDLEWARE=[],
        durable_sched={"EXTERNAL_TOPICS": ["celery.*"]},
    )
    site.run(SITECODE / "seed_two_databases.py")
    site.configure(INSTALLED_APPS=["django_durable_sched"])

    report = site.run("sched", "import-beat", "--apply", "--disable-source").stdout

    assert "No Celery app was found" in report
    assert "Done: 2 imported." in report
    assert column(tmp_path / "jobs", "SELECT status FROM durable_sched_job") == ["active", "active"]
    assert column(tmp_path / "default", "SELECT enabled FROM django_celery_beat_periodictask") == [0, 0]


def column(file, sql):
    with closing(sqlite3.connect(file)) as connection:
        return [value for (value,) in connection.execute(sql)]
