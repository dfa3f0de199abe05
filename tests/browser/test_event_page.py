from playwright.sync_api import expect

from django_durable_sched import outbox
from django_durable_sched.models import Cancellation, OutboxEvent


def test_the_bar_follows_a_running_event_which_can_be_cancelled(admin_url, page, runs):
    event = outbox.publish("work")
    row = OutboxEvent.objects.filter(pk=event.pk)
    row.update(state="running", progress={"done": 1, "total": 4, "note": "rows"})
    page.goto(f"{admin_url}outboxevent/{event.pk}/")
    row.update(progress={"done": 3, "total": 4, "note": "rows"})
    expect(page.get_by_role("progressbar", name="Progress 3 of 4 rows")).to_have_js_property("position", 0.75)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".ds-note:visible")).to_contain_text("asked to stop")
    assert Cancellation.objects.get().event_id == event.pk
