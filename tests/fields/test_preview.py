"""The widget's preview. No test here may use the database, and so the view does not."""

import json

import pytest
from django.db import connection

from django_durable_sched.schedules import Weekly
from tests.fields.widget_site import Reports

pytestmark = [pytest.mark.frontend, pytest.mark.urls("tests.fields.widget_site")]
URL = "/schedules/preview/"


def test_anyone_gets_the_words_and_the_next_fires(client, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    query = {"repeat": "monthly", "by": "last", "zone": "America/New_York", "start": "2100-05-01", "time": "17:00"}
    answer = client.get(URL, query | {"workdays": "on", "holidays": "US", "shift": "before"}).json()
    assert "the working day before" in answer["preview"]["words"]
    assert answer["preview"]["fires"][0].startswith("Fri 28 May 2100, 17:00")
    assert len(answer["preview"]["fires"]) == 5
    assert ["TX", "United States: Texas"] in answer["regions"]


def test_it_weighs_the_choices_as_the_field_will(client):
    saved = json.dumps(Weekly("mon", "09:00", next_week=True).to_dict())
    assert "following week" in client.get(URL, {"repeat": "weekly", "weekdays": "tue", "saved": saved}).text
    answer = client.get(URL, {"repeat": "cron", "cron": "* * * * *", "min_interval": "3600"}).json()
    assert "too often" in answer["errors"]["cron"]
    assert answer["preview"] is None


@pytest.mark.parametrize("query", [{"min_interval": "nan"}, {"saved": "[" * 1200}, {"saved": "1"}, {"x": "x" * 4000}])
def test_a_query_that_the_widget_would_not_send_is_refused(client, query):
    assert client.get(URL, query).status_code == 400


def test_without_its_url_the_page_still_previews_what_is_saved(settings):
    assert f'data-preview-url="{URL}"' in str(Reports())
    settings.ROOT_URLCONF = "tests.urls"
    html = str(Reports(initial={"sales": Weekly("mon", "09:00")}))
    assert "data-preview-url" not in html
    assert "Every Monday at 09:00 (UTC)" in html
