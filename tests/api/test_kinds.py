"""Every kind of schedule, and `max_runs`."""

import pytest
from jsonschema import Draft202012Validator

from django_durable_sched import jobs
from django_durable_sched.schedules import from_dict
from tests.support.kinds import FAULTS, TIDE, UNUSUAL, complaint, register_tide

from .support import DAILY


@pytest.mark.parametrize("data", UNUSUAL.values(), ids=UNUSUAL)
def test_any_kind_is_previewed_created_and_sent_back_unchanged(api, data):
    register_tide()
    schedule = from_dict(data)
    preview = api.post("preview/", {"schedule": data, "max_runs": 2}).json()
    assert (preview["description"], len(preview["upcoming"])) == (schedule.describe(), 2)

    job = api.post("jobs/", {"name": "a", "topic": "work", "schedule": data}).json()
    assert (job["schedule"], job["description"]) == (schedule.to_dict(), schedule.describe())
    assert api.patch(f"jobs/{job['id']}/", {"schedule": job["schedule"]}).json() == job


def test_the_schema_has_every_kind_that_is_registered(api, monkeypatch):
    monkeypatch.setattr("drf_spectacular.settings.spectacular_settings.OAS_VERSION", "3.1.0")
    register_tide()
    schema = Draft202012Validator(
        api.get("schema/").json()["components"]["schemas"]["NewJob"]["properties"]["schedule"]
    )

    for data in UNUSUAL.values():
        schema.validate(data)
        schema.validate(from_dict(data).to_dict())
    for bad in ({"kind": "tide"}, TIDE | {"everyHours": "13"}, {"kind": "workdays", "schedule": {"kind": "daily"}}):
        assert not schema.is_valid(bad)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_kind_that_fails_is_listed_as_unreadable(api, fault):
    fail = register_tide()
    jobs.create("boats", from_dict(TIDE), "work")
    fail(fault)

    [job] = api.get("jobs/").json()["results"]
    assert (job["schedule"], job["description"]) == (TIDE, None)
    assert complaint(fault) in job["unreadable"]["schedule"]
    assert complaint(fault) in api.post("preview/", {"schedule": TIDE}).json()["schedule"][0]
    assert api.get("health/").json()["dead_jobs"] == 0
    assert api.patch(f"jobs/{job['id']}/", {"schedule": DAILY}).json()["unreadable"] == {}


def test_max_runs_is_written_and_runs_is_only_read(api):
    job = api.post("jobs/", {"name": "a", "topic": "work", "schedule": DAILY, "max_runs": 2}).json()
    url = f"jobs/{job['id']}/"
    assert (job["max_runs"], job["runs"]) == (2, 0)
    assert api.patch(url, {"max_runs": 0, "runs": 1}).json().keys() == {"max_runs", "runs"}
    assert api.patch(url, {"max_runs": None}).json()["max_runs"] is None
