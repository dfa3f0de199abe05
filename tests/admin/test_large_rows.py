from datetime import timedelta

import pytest

from django_durable_sched import jobs, notifications, outbox
from django_durable_sched.schedules import Every
from tests.admin.pages import DASHBOARD, EVENTS, JOBS, NOTIFICATIONS
from tests.support.memory import MB, peak

LARGE = "x" * 500_000


@pytest.mark.parametrize("query", ["", "?_popup=1"])
def test_no_list_loads_payloads_or_whole_texts(operator, query):
    for number in range(10):
        jobs.create(f"job-{number}", Every(hours=1), "work", payload=LARGE)
        outbox.publish("work", LARGE)
        notifications.send("chat:1", LARGE)
    for url in (DASHBOARD, JOBS, EVENTS, NOTIFICATIONS):
        operator.get(url + query)  # imports and templates
        response, held = peak(operator.get, url + query)
        assert response.status_code == 200
        assert held < 3 * MB, url


def test_a_backfill_does_not_load_a_payload_for_each_run(operator, lenient_sim):
    job = jobs.create("report", Every(minutes=1), "work", payload="x" * 100_000)
    span = {"start": lenient_sim.now - timedelta(minutes=301), "end": lenient_sim.now}
    operator.get(f"{JOBS}{job.id}/backfill/")
    _, held = peak(operator.post, f"{JOBS}{job.id}/backfill/", span)
    assert job.events.count() == 300
    assert held < 6 * MB
