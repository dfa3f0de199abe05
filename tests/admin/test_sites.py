"""The pages in projects that are set up differently."""

from pathlib import Path

import pytest
from django.apps import apps
from django.contrib import admin
from django.db import connection

from django_durable_sched.admin import register
from django_durable_sched.models import Job, OutboxEvent
from tests.admin.pages import JOBS, Page

SITECODE = Path(__file__).with_name("sitecode")


def test_the_menu_lists_the_dashboard_although_it_is_no_model_of_the_project(operator):
    assert "Change or view list link Coming fires View Dashboard" in Page(operator.get("/admin/"))
    assert "Dashboard" not in [model.__name__ for model in apps.get_models()]


@pytest.mark.urls("tests.admin.custom_site")
def test_on_a_custom_site_every_page_works_and_links_within_it(operator, populate):
    rows = populate("a")
    for url in [*rows.lists, *rows.details, *rows.forms]:
        page = Page(operator.get(url.replace("/admin/", "/ops/")))
        links = [given["href"] for tag, given in page.tags if tag == "a" and given["href"] != "/"]
        assert all(link.startswith(("/ops/", "?", "#")) for link in links), links


def test_a_model_that_the_site_has_already_is_left_to_it():
    site = admin.AdminSite(name="own")
    site.register(Job)
    register(site)
    assert type(site.get_model_admin(Job)) is admin.ModelAdmin
    assert site.is_registered(OutboxEvent)


def test_the_popup_of_a_raw_id_field_offers_jobs(operator, populate):
    job = populate("a").job
    page = Page(operator.get(JOBS, {"_popup": "1", "_to_field": "id"}))
    assert str(job.pk) in [given.get("data-popup-opener") for _, given in page.tags]


def test_a_language_that_groups_digits_breaks_no_link_or_id(operator, populate, settings):
    settings.LANGUAGE_CODE, settings.USE_THOUSAND_SEPARATOR = "de", True
    rows = populate("a")
    Job.objects.filter(pk=rows.job.pk).update(id=1_234_567)
    OutboxEvent.objects.filter(job_id=rows.job.pk).update(id=1_234_567, job_id=1_234_567)
    for url in [*rows.lists, f"{JOBS}1234567/", f"{JOBS}1234567/delete/"]:
        assert b"1.234.567" not in operator.get(url).content
    assert "Mo 5 Okt 2026, 07:30 UTC" in Page(operator.get(JOBS))


def test_atomic_requests_survive_a_refused_write(operator, populate, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    populate("a")
    page = Page(operator.post(f"{JOBS}add/", {"name": "a", "topic": "work", "kind": "every", "every": "1h"}))
    assert "exists" in page.errors["name"]


@pytest.mark.once
def test_a_project_without_the_admin_starts_and_may_import_the_package(site):
    site.configure(INSTALLED_APPS=["django_durable_sched"], MIDDLEWARE=[], ROOT_URLCONF=None, TEMPLATES=[])
    code = "from django_durable_sched.admin import register; print(register.__name__)"
    assert "register" in site.run("shell", "-c", code).stdout


@pytest.mark.once
def test_it_works_with_a_uuid_user_no_time_zones_and_the_tables_in_another_database(site):
    site.write("siteapp/models.py", SITECODE / "unusual_models.py")
    site.configure(
        durable_sched={"EXTERNAL_TOPICS": ["work"]},
        ALLOWED_HOSTS=["localhost"],
        AUTH_USER_MODEL="siteapp.Member",
        DATABASES={
            alias: {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"} for alias in ("default", "sched")
        },
        DATABASE_ROUTERS=["siteapp.models.Router"],
        MIGRATION_MODULES=dict.fromkeys(["admin", "auth", "contenttypes"]),
        USE_TZ=False,
    )
    # Each of the two actions is in the timeline, and among what was done in the admin.
    assert site.run(SITECODE / "visit_the_admin.py").stdout.count("by ops@example.com") == 4
