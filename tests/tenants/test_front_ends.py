"""`CURRENT_TENANT` fills in what a new row leaves out, and never redirects a change to a stored one."""

import json

import pytest

from django_durable_sched import jobs, outbox
from django_durable_sched.models import Job, Resolution
from django_durable_sched.schedules import Daily
from tests.admin.pages import JOBS, Page
from tests.api.conftest import Api
from tests.api.support import DAILY
from tests.cli.conftest import sched  # noqa: F401

from . import context

pytestmark = pytest.mark.frontend


@pytest.fixture(autouse=True)
def namesakes(lenient_sim, runs, settings):
    settings.DURABLE_SCHED = settings.DURABLE_SCHED | {"CURRENT_TENANT": "tests.tenants.context.current"}
    with context.activate("acme"):
        yield [jobs.create("digest", Daily("09:00"), "work", tenant=tenant) for tenant in ("", "acme")]


def tenants_of(**filters):
    return sorted(Job.objects.filter(deleted_at=None, **filters).values_list("tenant", flat=True))


def test_a_name_on_the_command_line_is_the_current_tenants_unless_told(sched):  # noqa: F811
    for flags, tenant in (([], "acme"), (["--tenant", ""], "")):
        assert sched.json("add", "new", "work", "--daily", "07:00", *flags)["tenant"] == tenant
        assert sched.json("edit", "digest", "--priority", 1, *flags)["tenant"] == tenant
        for subcommand in ("pause", "resume", "trigger", "delete"):
            assert [row["tenant"] for row in sched.json(subcommand, "digest", *flags)] == [tenant]
        sched("resolve", "paid", *flags)
        assert Resolution.objects.latest("id").tenant == tenant


def test_an_export_applies_to_the_same_jobs_and_a_new_job_is_the_current_tenants(sched, tmp_path):  # noqa: F811
    file = tmp_path / "jobs.json"
    file.write_text(sched("export"))
    assert "0 created, 0 updated, 2 unchanged" in sched("apply", file)
    file.write_text('{"name": "new", "topic": "work", "schedule": {"kind": "cron", "expression": "0 9 * * *"}}')
    sched("apply", file)
    assert tenants_of(name="new") == ["acme"]


def test_an_import_is_the_sites_own_and_is_not_repeated(sched, tmp_path):  # noqa: F811
    outbox.handler("crontab.*")(lambda event: None)
    file = tmp_path / "crontab"
    file.write_text("0 9 * * * ./manage.py clearsessions\n")
    for _ in "12":
        sched("import-crontab", file, "--timezone", "UTC", "--apply")
    assert tenants_of(topic__startswith="cron") == [""]


def test_the_admin_suggests_the_current_tenant_and_acts_on_the_row(admin_client, namesakes):
    assert Page(admin_client.get(f"{JOBS}add/")).fields["tenant"] == "acme"
    url = f"{JOBS}{namesakes[0].pk}/"
    admin_client.post(f"{url}change/", Page(admin_client.get(f"{url}change/")).fields | {"priority": 3})
    admin_client.post(f"{url}pause/")
    admin_client.post(f"{url}trigger/")
    assert tenants_of(priority=3) == tenants_of(status="paused") == [event.tenant for event in outbox.find()] == [""]


def test_rest_fills_in_the_current_tenant_and_acts_on_the_row(admin_user, settings, namesakes):
    settings.ROOT_URLCONF = "tests.api.urls"
    api, url = Api(admin_user), f"jobs/{namesakes[0].pk}/"
    for given, tenant in (({}, "acme"), ({"tenant": ""}, "")):
        assert api.post("jobs/", {"name": "new", "schedule": DAILY, "topic": "work"} | given).json()["tenant"] == tenant
        assert api.post("events/", {"topic": "work"} | given).json()["tenant"] == tenant
    for response in (api.patch(url, {"priority": 3}), api.post(f"{url}pause/"), api.post(f"{url}trigger/")):
        assert response.json()["tenant"] == ""
    api.delete(url)
    assert tenants_of(name="digest") == ["acme"]


def test_a_tenant_in_a_file_may_be_a_number(sched, tmp_path):  # noqa: F811
    file = tmp_path / "jobs.json"
    file.write_text(json.dumps({"name": "new", "topic": "work", "schedule": DAILY, "tenant": 7}))
    sched("apply", file)
    assert "1 unchanged" in sched("apply", file, "--tenant", 7)
    assert tenants_of(name="new") == ["7"]
