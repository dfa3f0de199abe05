import pytest
from django.contrib import admin
from django.core.exceptions import ImproperlyConfigured

from django_durable_sched.admin import JobAdmin
from django_durable_sched.models import Job
from tests.admin.extended_site import site
from tests.admin.pages import DASHBOARD, EVENTS, JOBS, NOTIFICATIONS, Page, act_on_all, listed

pytestmark = pytest.mark.urls("tests.admin.extended_site")


def test_columns_filters_search_and_actions_take_effect(operator, populate):
    for word, tenant in (("a", "acme"), ("b", "globex"), ("c", "hidden")):
        populate(word, tenant)
    assert site.check(None) == []
    for url in (JOBS, EVENTS, NOTIFICATIONS):
        page = Page(operator.get(url))
        assert "ACME!" in page
        assert "By tenant All acme globex" in page
        assert "By state" not in page
        for query in ({"q": "acme"}, {"tenant": "acme"}):
            assert {row.tenant for row in listed(operator, url, **query)} == {"acme"}
        assert "Counted ['acme', 'globex']." in act_on_all(operator, url, "count")


def test_get_queryset_holds_on_every_page_and_action(operator, populate, snapshot):
    hidden, before = populate("a", "hidden"), snapshot()
    for url in [*hidden.details, *hidden.forms]:
        assert operator.get(url).status_code == 404, url
    assert operator.get(DASHBOARD).context["upcoming"] == []
    for url, data in hidden.posts:
        assert operator.post(url, data).status_code == 404, url
    for url, data in hidden.bulk_posts:
        operator.post(url, data)
        operator.post(url, data | {"select_across": "1", "up_to": 10**9})
    assert snapshot() == before


def test_djangos_own_delete_never_takes_the_place_of_ours(admin_user, rf):
    request = rf.get("/")
    request.user = admin_user
    own = type("Own", (JobAdmin,), {"actions": []})(Job, admin.AdminSite())
    assert own.get_action_choices(request, []) == [("delete_selected", "Delete")]


def test_editing_in_the_list_is_refused():
    with pytest.raises(ImproperlyConfigured, match="list_editable"):
        type("Own", (JobAdmin,), {"list_editable": ["priority"]})(Job, admin.AdminSite())
