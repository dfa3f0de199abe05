import io
import json
from datetime import timedelta

import pytest

from django_durable_sched import jobs
from django_durable_sched._core import registry
from django_durable_sched.models import Job, OutboxEvent
from django_durable_sched.schedules import Cron, Daily, Every, Monthly, Once, Weekly
from tests.support.stories import MONDAY

DIGEST = {"name": "café", "schedule": {"kind": "daily", "at": "07:30"}, "topic": "work", "payload": {"To": "é\n"}}
CLEAN = json.dumps([DIGEST], indent=2, ensure_ascii=False)


@pytest.fixture
def file(tmp_path):
    def write(content):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "jobs.json").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "jobs.json"

    return write


@pytest.fixture
def varied(sched, settings):
    settings.DURABLE_SCHED = {"APP_NAME": "shop", "QUEUES": ["default", "mail"]}
    later = MONDAY + timedelta(days=3, microseconds=123456)
    jobs.create("cron", Cron("0 2 * * *", "Europe/Berlin"), "work", payload={"a": [1, True, None, 1.5, "é"]})
    jobs.create("cron", Every(seconds=1.5, start=later), "work", tenant="acme", payload=0, paused=True)
    jobs.create("unowned", Once(later), "work", app="", payload=False, jitter=0)
    jobs.create("fresh", Every(minutes=5), "work", overlap="replace", expires=90, expect_within=600)
    jobs.create("weekly", Weekly("fri", "18:00", next_week=True), "work", queue="mail", priority=-1, project="p")
    jobs.create("monthly", Monthly(31, "00:00"), "work", missed="all", overlap="queue", catch_up=0.25, jitter=90)
    jobs.create("bounded", Daily("07:30"), "work", starts_at=later, ends_at=later + timedelta(days=9), payload="")


def empty_the_database():
    OutboxEvent.objects.all().delete()
    Job.objects.all().delete()


def test_export_then_apply_changes_nothing(sched, varied, file):
    before = list(Job.objects.order_by("id").values()), OutboxEvent.objects.count()
    assert sched("apply", file(sched("export"))) == "0 created, 0 updated, 7 unchanged.\n"
    assert (list(Job.objects.order_by("id").values()), OutboxEvent.objects.count()) == before


def test_an_export_reproduces_the_jobs_in_an_empty_database(sched, varied, file):
    def everything():
        return json.dumps([job | {"id": None} for job in sched.json("list")], sort_keys=True)

    before, exported = everything(), file(sched("export"))
    empty_the_database()
    sched("apply", exported)
    assert everything() == before


def test_the_time_in_which_a_run_is_expected_is_read_as_people_write_it(sched, file):
    sched("apply", file([DIGEST | {"Expect-Within": "2h"}]))
    assert sched.json("export")[0]["expect_within"] == 7200


def test_a_once_that_has_run_does_not_run_again_elsewhere(sched, lenient_sim, runs, file):
    jobs.create("ran", Once(MONDAY), "work")
    jobs.create("owed", Once(MONDAY), "work", paused=True)
    lenient_sim.advance(hours=1)
    exported = file(sched("export"))
    empty_the_database()
    sched("apply", exported)
    jobs.resume("owed")
    lenient_sim.advance(hours=1)
    assert [event.job_name for event in runs] == ["ran", "owed"]
    assert jobs.get("ran").status == "completed"


def test_a_job_that_has_outlived_its_handler_is_kept(sched, file):
    jobs.create("digest", Daily("07:30"), "work")
    registry.handlers.clear()
    registry.handler_for.cache_clear()
    assert sched("apply", file(sched("export"))) == "0 created, 0 updated, 1 unchanged.\n"


def test_export_names_what_it_had_to_leave_out_and_fails(sched):
    jobs.create("broken", Daily("07:30"), "work")
    Job.objects.update(schedule_data={"kind": "gone"})
    jobs.create("sound", Daily("07:30"), "work")
    assert "lacks 1 job" in sched.refusal("export")
    assert sched.stderr.startswith("Left out job 'broken'")
    assert [job["name"] for job in json.loads(sched.stdout)] == ["sound"]


def test_expiry_is_read_as_a_duration_and_shown(sched, file):
    sched("apply", file([DIGEST | {"expires": "1h 30m", "overlap": "Replace"}]))
    shown = " ".join(sched("show", DIGEST["name"]).split())
    assert "Overlap: replace Expires after: 1h 30m" in shown


def test_a_dry_run_shows_the_changes_and_makes_none(sched, file):
    sched("apply", file([DIGEST]))
    changed = file([DIGEST | {"priority": 2, "jitter": "5m"}, DIGEST | {"name": "new"}])
    assert sched("apply", changed, "--dry-run").splitlines() == [
        "ACTION  NAME  FIELDS",
        "update  café  jitter, priority",
        "create  new   -",
        "Dry run, so nothing was written: 1 created, 1 updated, 0 unchanged.",
    ]
    assert ([job.priority for job in jobs.find()], OutboxEvent.objects.count()) == ([0], 1)
    sched("apply", changed)
    assert [job.priority for job in jobs.find()] == [2, 0]


def test_a_dry_run_meets_the_refusals_of_a_real_one(sched, file):
    jobs.create("café", Daily("07:30"), "work", app="crm")
    assert "belongs to application 'crm'" in sched.refusal("apply", file([DIGEST]), "--dry-run")


def test_apply_says_that_it_keeps_a_pause(sched, file):
    sched("apply", file([DIGEST]))
    sched("apply", file([DIGEST | {"paused": True}]))
    assert sched.stderr.startswith("job 'café' stays active")


def test_with_a_tenant_the_file_can_name_no_other(sched, file):
    assert "but --tenant is 'acme'" in sched.refusal("apply", file([DIGEST | {"tenant": "globex"}]), "--tenant", "acme")
    sched("apply", file([DIGEST]), "--tenant", "acme")
    assert [job.tenant for job in jobs.find()] == ["acme"]


SAVED = {
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "utf-16-be with a mark": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "blank lines": f"\n\n{CLEAN}\n\n".encode(),
    "capitals": CLEAN.replace('"name"', '"Name"').replace('"kind": "daily"', '"KIND": "Daily"').encode(),
    "a whole number with a point": json.dumps([DIGEST | {"priority": 0.0}]).encode(),
    "one job": json.dumps(DIGEST).encode(),
    "wrapped": json.dumps({"jobs": [DIGEST]}).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(sched, file, monkeypatch, form):
    sched("apply", file(CLEAN))
    assert sched("apply", file(SAVED[form])) == "0 created, 0 updated, 1 unchanged.\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAVED[form])))
    assert sched("apply", "-") == "0 created, 0 updated, 1 unchanged.\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "line 3 has the byte 0xe9. Save it as UTF-8"),
        ("", "is empty"),
        ("[{},\n]", "Remove the comma"),
        ("// jobs\n[]", "line 1, column 1: Expecting value. JSON has no comments"),
        ("[{“name”: 1}]", "straight double quotes"),
        ("```json\n[]\n```", "Markdown fence"),
        ("{}\n{}", "in one list"),
        ('[{"name": "a", "name": "b"}]', "'name' is given twice"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ("7", "must hold a list of jobs"),
        ([DIGEST, 7], "job 2: 7 is not an object"),
        ([DIGEST, DIGEST], "job 2 ('café'): job 1 has the same name"),
        ([DIGEST, {"name": "b"}], "job 2 ('b'): the key 'schedule' is missing"),
        ([DIGEST | {"priorty": 1}], "Did you mean 'priority'?"),
        ([DIGEST, DIGEST | {"name": "b", "topic": "wrok"}], "job 2 ('b'): topic 'wrok' has no handler"),
        ([DIGEST | {"starts_at": "2026-11-01T00:00"}], "is naive"),
        ([DIGEST | {"payload": float("nan")}], "no NaN"),
        ([DIGEST | {"schedule": "0 2 * * *"}], "is not a dict"),
    ],
)
def test_a_faulty_file_names_its_fault_and_changes_nothing(sched, file, content, cause):
    assert cause in sched.refusal("apply", file(content))
    assert not jobs.find().exists()
