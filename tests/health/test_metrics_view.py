"""The view that a scraper reaches with a token. `tests/api/test_end_to_end.py` scrapes it with the database down."""

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.urls import path

from django_durable_sched import metrics, outbox

urlpatterns = [path("metrics", metrics.view(token="for-tests-only\r\n"))]  # as read from a file


@pytest.fixture(autouse=True)
def _a_site_that_needs_a_login(settings):
    settings.ROOT_URLCONF = __name__
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]


@pytest.mark.parametrize("header", ["Bearer for-tests-only", "bearer  for-tests-only "])
def test_the_token_gives_every_tenants_figures(client, db, header):
    outbox.publish("work", tenant="acme"), outbox.publish("work")
    response = client.get("/metrics", headers={"Authorization": header})
    assert 'durable_sched_queue_depth{queue="default"} 2.0' in response.text
    assert response["Content-Type"].startswith("text/plain; version=0.0.4")
    assert "no-store" in response["Cache-Control"]


@pytest.mark.parametrize(
    "header", [None, "Bearer", "Bearer for-tests", "Bearer FOR-TESTS-ONLY", "Bearer é", "Basic for-tests-only"]
)
def test_anything_else_is_refused_without_the_database(client, header):
    response = client.get("/metrics", headers={"Authorization": header} if header else {})
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")
    assert "durable_sched" not in response.text


@pytest.mark.parametrize("token", [None, "", " \n", b"bytes", "two words", "café"])
def test_a_token_that_guards_nothing_or_cannot_be_sent_is_refused_at_once(token):
    with pytest.raises(ImproperlyConfigured, match=r"The token of metrics\.view must be"):
        metrics.view(token=token)
