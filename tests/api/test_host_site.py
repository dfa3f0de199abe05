"""Including the routes is all that a site has to do."""

from pathlib import Path

import pytest
from django.db import transaction
from rest_framework.schemas.openapi import SchemaGenerator
from rest_framework.throttling import BaseThrottle

from django_durable_sched.consistency import WriteReceipt
from django_durable_sched.models import OutboxEvent

from .support import DAILY, VIEW, WRITE, Server, make_user

SITECODE = Path(__file__).with_name("sitecode")

OWN_WAYS = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.BasicAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAdminUser"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.LimitOffsetPagination",
    "PAGE_SIZE": 1,
    "DEFAULT_FILTER_BACKENDS": ["rest_framework.filters.OrderingFilter"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.AdminRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.FormParser"],
    "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.NamespaceVersioning",
    "ALLOWED_VERSIONS": ["v1"],
    "DEFAULT_SCHEMA_CLASS": None,
    "EXCEPTION_HANDLER": "builtins.print",
    "UNAUTHENTICATED_USER": None,
    "NON_FIELD_ERRORS_KEY": "errors",
    "DATETIME_FORMAT": "%d.%m.%Y",
    "DATETIME_INPUT_FORMATS": ["%d.%m.%Y"],
    "COERCE_BIGINT_TO_STRING": True,
}
OWN_SCHEMA = {"TITLE": "Shop", "OAS_VERSION": "3.1.0", "CAMELIZE_NAMES": True, "SCHEMA_PATH_PREFIX_INSERT": "/v1"}


class Never(BaseThrottle):
    def allow_request(self, request, view):
        return False

    def wait(self):
        return 7


@pytest.mark.django_db(transaction=True)
def test_only_authentication_comes_from_the_sites_defaults(site):
    server = Server(site, wsgi=True, REST_FRAMEWORK=OWN_WAYS, SPECTACULAR_SETTINGS=OWN_SCHEMA).start()
    with server.client(make_user(*VIEW, *WRITE)) as client, server.client() as anonymous:
        refused = anonymous.get("jobs/")
        assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, 'Basic realm="api"')
        assert anonymous.get("health/").status_code == 503
        for _ in range(2):
            client.post("events/", json={"topic": "work", "run_at": "2030-01-02T03:04:05Z"})
        page = client.get("events/?ordering=id&format=xml", headers={"Accept": "text/html"}).json()
        assert [(row["id"], row["run_at"]) for row in page["results"]] == [
            (event.id, "2030-01-02T03:04:05Z") for event in OutboxEvent.objects.order_by("-id")
        ]
        assert list(client.post("events/", json=[]).json()) == ["non_field_errors"]
        schema = client.get("schema/")
        assert (schema.json()["info"]["title"], schema.json()["openapi"]) == ("django-durable-sched", "3.1.0")
        assert schema.json()["paths"]["/api/jobs/"]["get"]["security"] == [{"basicAuth": []}]
        assert "nullable" not in schema.text
    assert "Warning" not in server.process.output


def test_the_sites_throttles_apply_to_all_but_the_probe(api, settings):
    settings.REST_FRAMEWORK = {"DEFAULT_THROTTLE_CLASSES": [f"{__name__}.Never"]}
    response = api.get("jobs/")
    assert (response.status_code, response["Retry-After"]) == (429, "7")
    assert api.get("health/").status_code == 503


def test_with_no_authentication_at_all_it_is_closed(api, settings):
    settings.REST_FRAMEWORK = {"DEFAULT_AUTHENTICATION_CLASSES": []}
    assert api.get("jobs/").status_code == 403


def test_it_works_under_a_prefix_that_captures_values(api):
    body = {"name": "report", "schedule": DAILY, "topic": "work"}
    job = api.client.post("/orgs/acme/sched/jobs/", body, content_type="application/json")["Location"]
    event = api.client.post(f"{job}trigger/")
    assert event["Location"] == f"/orgs/acme/sched/events/{event.json()['id']}/"
    assert "/orgs/acme/sched/jobs/{id}/" in api.client.get("/orgs/acme/sched/schema/").json()["paths"]


def test_the_sites_own_schema_leaves_these_routes_out():
    assert SchemaGenerator(urlconf="tests.api.urls").get_schema(public=True)["paths"] == {}


def test_inside_a_transaction_of_the_sites_a_write_works_but_has_no_receipt(api):
    with transaction.atomic():
        response = api.post("events/", {"topic": "work"})
    assert (response.status_code, response.get("X-Write-Receipt")) == (201, None)


def in_a_transaction(get_response):
    return transaction.atomic()(get_response)


@pytest.mark.django_db(transaction=True)
def test_the_middleware_outside_that_transaction_gives_a_receipt_with_the_event(api, settings):
    ours = "django_durable_sched.consistency.ReadYourWritesMiddleware"
    settings.MIDDLEWARE = [ours, *settings.MIDDLEWARE, f"{__name__}.in_a_transaction"]
    response = api.post("events/", {"topic": "work"})
    assert WriteReceipt.from_token(response["X-Write-Receipt"]).event_ids == (response.json()["id"],)


@pytest.mark.once
@pytest.mark.django_db(transaction=True)
def test_without_the_extra_the_rest_works_and_including_the_routes_names_it(site):
    site.write("siteapp/__init__.py", SITECODE / "hide_the_extra.py")
    site.write("manage.py", "import siteapp\n" + (site.path / "manage.py").read_text())
    assert "the job ran" in site.run(SITECODE / "use_the_rest.py").stdout
    result = site.configure(ROOT_URLCONF="tests.api.urls").run("check", check=False)
    assert result.returncode
    assert "pip install 'django-durable-sched[api]'" in result.stderr


@pytest.mark.once
def test_it_works_with_uuid_users_who_have_no_username_and_our_tables_on_another_database(make_site, tmp_path):
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "ATOMIC_REQUESTS": True}
    databases = {alias: sqlite | {"NAME": str(tmp_path / alias)} for alias in ("default", "sched")}
    site = make_site(databases["default"])
    site.write("siteapp/models.py", SITECODE / "members.py")
    site.configure(
        DATABASES=databases,
        DATABASE_ROUTERS=["siteapp.models.Router"],
        AUTH_USER_MODEL="siteapp.Member",
        MIGRATION_MODULES=dict.fromkeys(["admin", "auth", "contenttypes"]),
        ROOT_URLCONF="tests.api.urls",
        ALLOWED_HOSTS=["testserver"],
    )
    assert site.run(SITECODE / "use_the_api.py").stdout.splitlines() == [
        "cancelled by ops@example.com True 1",
        "Hello",
        "{'acked': 1}",
    ]
