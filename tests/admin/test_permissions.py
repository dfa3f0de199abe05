import pytest
from django.contrib.auth.models import User
from django.test import Client

from django_durable_sched.models import ParkedNotification
from tests.admin.pages import DASHBOARD, EVENTS, JOBS, NOTIFICATIONS, Page

VIEW = ("view_job", "view_outboxevent", "view_parkednotification")
NEW_JOB = {"name": "new", "topic": "work", "kind": "every", "every": "1h"}


@pytest.mark.parametrize("requests", ["posts", "bulk_posts"])
def test_each_request_that_these_tests_refuse_does_change_something_when_allowed(
    operator, populate, snapshot, requests
):
    for url, data in getattr(populate("a"), requests):
        ParkedNotification.objects.update(awaits_sweep=True)
        before = snapshot()
        assert operator.post(url, data).status_code == 302, url
        assert snapshot() != before, (url, data)


def test_view_only_staff_change_nothing_by_direct_post(staff, populate, snapshot):
    rows, viewer, before = populate("a"), staff(*VIEW), snapshot()
    for url, data in [*rows.posts, *rows.bulk_posts, (f"{JOBS}add/", NEW_JOB), (f"{JOBS}preview/", NEW_JOB)]:
        assert viewer.post(url, data).status_code == 403, (url, data)
    assert snapshot() == before


def test_view_only_staff_see_every_page_and_no_control(staff, populate):
    rows, viewer = populate("a"), staff(*VIEW)
    for url in [*rows.lists, *rows.details, f"{JOBS}{rows.job.pk}/change/", f"{EVENTS}{rows.broken.pk}/change/"]:
        tags = [given for _, given in Page(viewer.get(url)).tags]
        assert not [tag for tag in tags if "formaction" in tag or tag.get("name") in ("action", "payload")], url
        links = [tag["href"] for tag in tags if "durable_sched" in tag.get("href", "") and tag["href"] != url]
        assert not [link for link in links if link.endswith(("/add/", "/change/", "/delete/", "/backfill/"))], url


def test_nothing_changes_without_a_csrf_token_or_by_get(operator, populate, snapshot):
    rows, before = populate("a"), snapshot()
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(User.objects.get(username="operator"))
    for url, data in [*rows.posts, *rows.bulk_posts, (f"{JOBS}add/", NEW_JOB)]:
        assert strict.post(url, data).status_code == 403, url
        assert operator.get(url, data).status_code in (200, 302, 405), url
    assert snapshot() == before


def test_without_permissions_there_is_no_page(staff, populate):
    rows, nobody = populate("a"), staff()
    for url in [*rows.lists, *rows.details, *rows.forms]:
        assert nobody.get(url).status_code == 403, url
        assert Client().get(url)["Location"].startswith("/admin/login/"), url


def test_deleting_takes_its_own_permission(staff, populate):
    job, editor = populate("a").job, staff("change_job")
    assert editor.post(f"{JOBS}{job.pk}/pause/").status_code == 302
    assert editor.post(f"{JOBS}{job.pk}/delete/", {"post": "yes"}).status_code == 403


def test_the_dashboard_names_no_job_to_staff_who_may_only_see_events(operator, staff, populate):
    populate("a")
    assert "Fires next" in Page(operator.get(DASHBOARD))
    viewer = staff("view_outboxevent")
    assert "Fires next" not in Page(viewer.get(DASHBOARD))
    assert [viewer.get(url).status_code for url in (JOBS, EVENTS, NOTIFICATIONS)] == [403, 200, 403]


@pytest.mark.parametrize(("target", "followed"), [(f"{JOBS}?q=a", True), ("//example.com/", False), ("logout", False)])
def test_an_action_returns_only_to_a_page_of_this_site(operator, populate, target, followed):
    page = f"{JOBS}{populate('a').job.pk}/"
    assert operator.post(f"{page}pause/", {"next": target})["Location"] == (target if followed else page)
