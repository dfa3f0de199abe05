"""What sites and bookmarks may hold of the admin of 0.1."""

from django.urls import reverse

from tests.admin.pages import EVENTS, JOBS, NOTIFICATIONS, ROOT, Page, listed


def test_its_url_names_lead_to_the_same_paths():
    paths = {"dashboard_changelist": "dashboard/", "job_add": "job/add/", "job_preview": "job/preview/"}
    paths |= {"job_backfill": "job/7/backfill/", "job_delete": "job/7/delete/"}
    for model in ("job", "outboxevent", "parkednotification"):
        paths |= {f"{model}_changelist": f"{model}/", f"{model}_detail": f"{model}/7/"}
        paths |= {f"{model}_{name}": f"{model}/7/{name}/" for name in ("change", "history")}
        assert reverse(f"admin:durable_sched_{model}_action", args=[7, "name"]) == f"{ROOT}{model}/7/name/"
    for name, path in paths.items():
        assert reverse(f"admin:durable_sched_{name}", args=[7] if "7" in path else []) == ROOT + path


def test_the_addresses_of_its_lists_find_the_same_rows(operator, populate):
    rows, later = populate("a", "acme"), populate("b", "acme")
    work = {"topic": "fail.a", "queue": "default", "tenant": "acme", "q": ""}
    assert listed(operator, JOBS, **work, status="active", sort="next", page=1) == [rows.job]
    assert listed(operator, EVENTS, **work, state="dead", job=rows.job.pk, before=later.dead.pk) == [rows.dead]
    (note,) = listed(operator, NOTIFICATIONS, state="dropped", kind="chat", origin="a", tenant="acme", q="")
    assert note.recipient == "chat:a"


def test_a_job_form_that_was_open_during_the_upgrade_saves_nothing_and_says_so(operator, populate, snapshot):
    job, before = populate("a").job, snapshot()
    for schedule in ({"kind": "every", "minutes": 5}, {"kind": "daily", "time": "08:00", "timezone": "UTC"}):
        sent = {"topic": "work", "shown": '{"schedule": "5d41402abc4b2a76"}', **schedule}
        assert "Please correct" in Page(operator.post(f"{JOBS}{job.pk}/change/", sent))
    assert snapshot() == before
