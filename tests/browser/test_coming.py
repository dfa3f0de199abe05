import pytest
from playwright.sync_api import expect

from django_durable_sched import jobs
from django_durable_sched.schedules import Daily


@pytest.mark.once
def test_the_week_is_one_tab_stop_and_the_arrow_keys_lead_to_an_hours_jobs(admin_url, page, runs):
    jobs.create("nightly", Daily("00:00"), "work")
    page.goto(f"{admin_url}coming/?span=week")
    expect(page.locator(".ds-week a[tabindex='0']")).to_have_count(1)
    page.locator(".ds-week tbody tr").nth(1).get_by_role("link").nth(1).focus()
    for key in ("ArrowDown", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#ds-chosen")).to_contain_text("nightly")
    expect(page.locator("#ds-chosen")).to_be_focused()
