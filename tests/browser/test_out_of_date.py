"""Nothing stale is shown as current, whatever the reader does and whatever goes away."""

import re
import signal

import pytest
from django.db import connection
from playwright.sync_api import expect

from django_durable_sched import outbox
from django_durable_sched.models import OutboxEvent
from tests.support import wait_until
from tests.support.ports import free_port, is_listening

pytestmark = pytest.mark.once


def hurry(page, locator, text, *, shown=True):
    """Skip the waits between refreshes until the text has come, or gone."""

    def arrived():
        page.clock.fast_forward(2000)
        return (text in " ".join(locator.all_inner_texts())) == shown

    wait_until(arrived, 90, message=lambda: f"{text!r} in {locator.all_inner_texts()}")


def test_an_open_page_tells_of_the_scheduler_database_session_and_server_going_away(
    transactional_db, page, site, admin_client
):
    port = free_port()
    site.configure(ALLOWED_HOSTS=["127.0.0.1"], durable_sched={"POLL_INTERVAL": 0.2})
    server = site.start("runserver", "--noreload", "--insecure", f"127.0.0.1:{port}")
    scheduler = site.start("runscheduler", "--threads", 1)
    wait_until(lambda: is_listening(port), 90, message=lambda: server.output)
    page.clock.install()
    url = f"http://127.0.0.1:{port}/admin/durable_sched/dashboard/"
    page.context.add_cookies([{"name": "sessionid", "value": admin_client.cookies["sessionid"].value, "url": url}])
    page.goto(url)
    everything, notice = page.locator(".ds"), page.locator("#ds-stale")
    hurry(page, everything, "No scheduler is running", shown=False)

    link = page.get_by_role("link", name="default", exact=True)
    page.keyboard.press("Tab")
    link.focus()
    assert scheduler.stop(60) == 0
    hurry(page, everything, "No scheduler is running")
    expect(everything).to_contain_text("unhealthy")
    expect(everything).to_contain_text("No process is alive.")
    expect(link).to_be_focused()

    server.signal(signal.SIGSTOP)
    hurry(page, notice, "This page is out of date. It shows how things stood on")
    hurry(page, notice, "The site does not answer.")
    expect(notice).to_contain_text(re.compile(r"\d\d:\d\d:\d\d UTC"))
    page.mouse.wheel(0, 2000)
    expect(notice).to_be_in_viewport()
    server.signal(signal.SIGCONT)
    hurry(page, notice, "out of date", shown=False)

    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE django_session RENAME TO away")
        try:
            hurry(page, notice, "The site answers with an error.")
        finally:
            cursor.execute("ALTER TABLE away RENAME TO django_session")
    page.context.clear_cookies()
    hurry(page, notice, "Your session has ended")
    since = notice.locator("[data-live]").inner_text()

    server.destroy()
    hurry(page, notice, "The site does not answer.")
    expect(notice).to_contain_text(since)
    page.goto("about:blank")
    page.complaints[:] = [each for each in page.complaints if not each.startswith("Failed to load resource")]


def test_a_part_goes_on_refreshing_while_it_is_scrolled_and_selected(admin_url, page, runs):
    event = outbox.publish("work", ["line"] * 300)
    page.clock.install()
    page.goto(f"{admin_url}outboxevent/{event.pk}/")
    box = page.locator("[data-live] pre", has_text="line")
    part = page.locator("[data-live]", has=page.locator("pre", has_text="line"))
    box.evaluate("(box) => { box.scrollTop = 200; getSelection().selectAllChildren(box) }")
    expect(part).to_contain_text("No worker is running")

    OutboxEvent.objects.update(state="cancelled", finished_at=event.created_at)
    hurry(page, part, "No worker is running", shown=False)
    assert box.evaluate("(box) => [box.scrollTop, String(getSelection()).includes('line')]") == [200, True]

    page.get_by_label("Refresh every few seconds").uncheck()
    expect(page.locator("#ds-stale").get_by_text("Refreshing is switched off.")).to_be_visible()
