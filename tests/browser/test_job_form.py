from playwright.sync_api import expect

from django_durable_sched import jobs
from django_durable_sched.schedules import Daily
from tests.support.browser import sign_in


def save(page):
    page.get_by_role("button", name="Save", exact=True).click()


def test_what_a_browser_could_not_parse_is_refused_and_kept(admin_url, page, runs):
    job = jobs.create("digest", Daily("07:30"), "work", max_runs=9)
    page.goto(f"{admin_url}job/{job.pk}/change/")
    typed = {"ends_at": "2027-02-30 10:00", "starts_at": "2027-01-01", "max_runs": "1-"}
    for name, text in typed.items():
        page.locator(f"#id_{name}").clear()
        page.locator(f"#id_{name}").press_sequentially(text)
    save(page)
    for name, text in typed.items():
        expect(page.locator(f"#id_{name}_error")).to_be_visible()
        expect(page.locator(f"#id_{name}")).to_have_value(text)
    job = jobs.get("digest")
    assert (job.starts_at, job.ends_at, job.max_runs) == (None, None, 9)


def test_what_was_typed_outlasts_back_and_the_end_of_the_session(server, admin_url, page, runs):
    page.goto(f"{admin_url}job/add/")
    page.get_by_label("Name:").fill("digest")
    page.get_by_label("Topic").fill("work")
    expect(page.get_by_label("Time between runs")).to_be_hidden()
    page.get_by_label("Repeat").select_option("daily")
    page.get_by_label("Time zone").select_option("Asia/Tokyo")
    page.get_by_label("Time", exact=True).fill("25:00")
    expect(page.locator("#ds-preview")).to_contain_text("no such time")
    page.get_by_label("Time", exact=True).fill("07:45")
    page.get_by_role("link", name="Home").click()
    page.go_back()
    expect(page.locator("#ds-preview")).to_contain_text("Every day at 07:45 (Asia/Tokyo)")

    page.context.clear_cookies()
    save(page)
    expect(page.locator("#ds-signed-out")).to_be_visible()
    other = page.context.new_page()
    sign_in(other, f"{server}/admin/", "admin", "password")
    other.close()
    save(page)
    expect(page.locator(".messagelist")).to_contain_text("was added")
    assert jobs.get("digest").schedule == Daily("07:45", "Asia/Tokyo")
