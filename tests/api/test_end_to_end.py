from itertools import product
from pathlib import Path

import pytest
from django.db import connection
from prometheus_client.parser import text_string_to_metric_families

from django_durable_sched.consistency import WriteReceipt, wait_for_fence
from tests.support import free_port, wait_until
from tests.testapp.models import Ledger

from .support import VIEW, WRITE, Server, make_user

SITECODE = Path(__file__).with_name("sitecode")


@pytest.mark.django_db(transaction=True)
def test_a_client_takes_a_job_from_its_creation_to_the_result_of_its_run(site):
    site.configure(SITECODE / "ledger.py", durable_sched={"POLL_INTERVAL": 0.1, "LEADER_LEASE": 30})
    site.configure(USE_TZ=False, TIME_ZONE="Asia/Tokyo")
    server = Server(site, database=connection.settings_dict | {"ATOMIC_REQUESTS": True}).start()
    user = make_user(*VIEW, *WRITE)
    with server.client(user) as client, server.client() as probe:
        assert "No leader" in client.get("health/").json()["problems"][0]
        scheduler = site.start("runscheduler")
        wait_until(lambda: probe.get("health/").status_code == 200, 60, message=lambda: scheduler.output, interval=0.2)
        assert probe.get("health/").content == b""

        schedule = {"kind": "every", "seconds": 1}
        body = {"name": "pulse", "schedule": schedule, "topic": "ledger.write", "payload": {"label": "fired"}}
        job = client.post("jobs/", json=body).json()
        done = {"job": job["id"], "state": "done"}
        runs = wait_until(lambda: client.get("events/", params=done).json()["results"], 60, interval=0.2)
        assert (runs[0]["attempts"], runs[0]["scheduled_for"]) == (1, runs[0]["period"])
        assert Ledger.objects.filter(label="fired").exists()
        assert client.delete(f"jobs/{job['id']}/").status_code == 204
        audit = client.get("events/", params={"topic": "sched.job.deleted"}).json()["results"][0]["payload"]
        assert (audit["actor"], audit["auth_method"]) == (user.username, "basic")

        # Sent in chunks, as a client that streams its body does.
        chunks = iter([b'{"topic": "ledger.write", ', b'"payload": {"label": "published"}}'])
        published = client.post("events/", content=chunks, headers={"Content-Type": "application/json"})
        assert wait_for_fence(WriteReceipt.from_token(published.headers["X-Write-Receipt"]), timeout=30).cleared
        assert Ledger.objects.filter(label="published").count() == 1

        scrape = client.get("metrics/", headers={"Accept": "application/openmetrics-text;version=1.0.0"})
        assert scrape.headers["Content-Type"].startswith("text/plain")
        assert "durable_sched_leader_alive 1.0" in scrape.text

        assert scheduler.stop() == 0
        assert probe.get("health/").status_code == 503


@pytest.mark.once
def test_probes_and_scrapers_learn_that_the_database_is_down_although_signing_in_needs_it(make_site):
    nowhere = {"HOST": "127.0.0.1", "PORT": free_port(), "NAME": "shop", "ATOMIC_REQUESTS": True}
    server = Server(site := make_site({"ENGINE": "django.db.backends.postgresql", **nowhere}))
    site.configure(SITECODE / "scraped.py", ROOT_URLCONF="siteapp.jobs")
    signed_in = ({"auth": ("user", "password")}, {"headers": {"Cookie": f"sessionid={'a' * 32}"}})
    with server.start().client() as client:
        for route, credentials in [("health/", {}), *product(("health/", "metrics/"), signed_in)]:
            response = client.get(route, **credentials)
            assert (response.status_code, response.content) == (503, b""), (route, credentials)
        scrape = client.get(f"{server.url}/metrics", headers={"Authorization": "Bearer for-tests-only"})
    assert scrape.status_code == 200
    samples = [sample for family in text_string_to_metric_families(scrape.text) for sample in family.samples]
    assert {each.name: each.value for each in samples} == {"durable_sched_healthy": 0, "durable_sched_database_up": 0}
    assert "Traceback" not in server.process.output
