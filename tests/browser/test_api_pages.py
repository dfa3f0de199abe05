import json

import pytest
from django.urls import include, path
from playwright.sync_api import expect

from django_durable_sched import jobs, outbox
from tests import urls
from tests.support.browser import PHONE

pytestmark = [pytest.mark.once, pytest.mark.urls(__name__)]

urlpatterns = [*urls.urlpatterns, path("api/", include("django_durable_sched.api.urls"))]


def test_a_job_is_created_found_and_run_from_the_index(runs, admin_url, server, page):
    page.set_viewport_size(PHONE)
    page.goto(f"{server}/api/")
    page.get_by_role("link", name="/api/jobs/").first.click()
    body, answer = page.get_by_label("Body"), page.get_by_role("status")
    values = {"name": "report", "topic": "work", "payload": [2**53 + 1, "x" * 200]}
    body.fill(json.dumps(json.loads(body.input_value()) | values))
    page.get_by_role("button", name="Send POST").click()
    expect(answer).to_contain_text("201 Created")
    expect(answer).to_contain_text(str(2**53 + 1))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    page.get_by_label("topic", exact=True).fill("work")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(f"{server}/api/jobs/?topic=work")
    page.get_by_role("link", name=f"{jobs.get('report').id} report").click()
    page.get_by_role("link", name="trigger/").click()
    page.get_by_role("button", name="Send POST").dblclick()
    answer.get_by_role("link").click()
    expect(page.locator("pre")).to_contain_text('"state": "pending"')
    assert outbox.find(topic="work").count() == 1
