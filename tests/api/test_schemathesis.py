"""For a deeper search, set SCHED_FUZZ_PHASES=examples,coverage,fuzzing,stateful and SCHED_FUZZ_EXAMPLES=100."""

import os
import sys

import pytest

from django_durable_sched import jobs, notifications, outbox
from django_durable_sched._core import codec
from django_durable_sched.models import Job, OutboxEvent
from django_durable_sched.schedules import Daily
from tests.support.process import Process

from .support import PASSWORD, VIEW, WRITE, Server, make_user

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
# Real ids, or nearly every request would end at a 404. A 503 is what `health/` should say with no scheduler.
CONFIG = """
[[operations]]
include-path-regex = "jobs/.id"
exclude-method = "DELETE"
parameters = {{ id = {job} }}

[[operations]]
include-path-regex = "events/.id"
parameters = {{ id = {event} }}

[[operations]]
include-path-regex = "health"
checks.not_a_server_error.expected-statuses = ["2xx", "4xx", 503]
"""
# On Python 3.10 it gives its verdict and then hangs, as the interpreter shuts down.
RUN_AND_EXIT = """
import os, runpy

try:
    runpy.run_module("schemathesis.cli", run_name="__main__")
except SystemExit as end:
    os._exit(end.code)
"""


@pytest.mark.once
@pytest.mark.timeout(600)
@pytest.mark.django_db(transaction=True)
def test_generated_requests_find_no_500_and_no_answer_that_breaks_the_schema(site, runs, tmp_path):
    user = make_user(*VIEW, *WRITE)
    jobs.create("unreadable", Daily("09:00"), "work")
    Job.objects.update(schedule_data={"kind": "lunar"})
    OutboxEvent.objects.update(payload=codec.Unreadable("{", ""))
    notifications.send(user, "Hello")
    job, event = jobs.create("report", Daily("09:00"), "work"), outbox.publish("work")
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(job=job.id, event=event.id))
    server = Server(site, wsgi=True, durable_sched={"EXTERNAL_TOPICS": ["*"]}).start()

    command = [sys.executable, "-uc", RUN_AND_EXIT, "run", f"{server.url}/api/schema/", "--no-color"]
    command += ["--auth", f"{user.username}:{PASSWORD}", "--checks", ",".join(CHECKS), "--max-redirects", "0"]
    command += ["--seed", "20261005", "--generation-database", "none", "--suppress-health-check", "all"]
    command += ["--phases", os.environ.get("SCHED_FUZZ_PHASES", "examples,fuzzing"), "--request-timeout", "60"]
    command += ["--max-examples", os.environ.get("SCHED_FUZZ_EXAMPLES", "10")]
    with Process(command, tmp_path / "schemathesis.log", cwd=tmp_path) as run:
        assert run.wait(540) == 0, run.output

    assert "Traceback" not in server.process.output
    # It got past the checks on input, to the writes.
    assert OutboxEvent.objects.filter(topic="sched.job.created").count() > 2
    assert OutboxEvent.objects.filter(topic="sched.job.updated").exists()
