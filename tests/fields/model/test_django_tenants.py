"""Under django-tenants, rows in two schemas have the same keys."""

from pathlib import Path

import pytest
from django.db import connection

from django_durable_sched import jobs
from tests import settings

SITECODE = Path(__file__).with_name("sitecode")


def execute(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_job_belongs_to_the_schema_that_holds_its_row(site, request):
    execute("CREATE SCHEMA acme; CREATE SCHEMA globex")
    request.addfinalizer(lambda: execute("DROP SCHEMA acme, globex CASCADE; DROP TABLE IF EXISTS testapp_notice"))
    site.write("siteapp/models.py", SITECODE / "models.py")
    site.configure(
        database=connection.settings_dict | {"ENGINE": "django_tenants.postgresql_backend"},
        durable_sched={"EXTERNAL_TOPICS": ["work"]},
        DATABASE_ROUTERS=["django_tenants.routers.TenantSyncRouter"],
        INSTALLED_APPS=["siteapp", *settings.INSTALLED_APPS],  # its models are imported before ours
        SHARED_APPS=settings.INSTALLED_APPS,
        TENANT_APPS=["siteapp"],
    )

    assert site.run(SITECODE / "use_two_schemas.py").stdout.split() == ["0", "acme", "public"]

    assert [(job.name, job.tenant, job.schedule_data["at"]) for job in jobs.find()] == [
        ("siteapp.report:1:schedule", "acme", "09:00"),
        ("siteapp.report:1:schedule", "globex", "17:00"),
        ("siteapp.report:2:schedule", "globex", "17:00"),
        ("siteapp.report:3:schedule", "globex", "12:00"),
        ("testapp.notice:1:schedule", "public", "17:00"),
    ]
