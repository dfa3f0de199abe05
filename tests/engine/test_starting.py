"""Workers run the same code, on the same database, however the command was started."""

import json
import sys
from pathlib import Path

import pytest
from django.db import connection

from django_durable_sched import outbox
from django_durable_sched.models import Node
from tests.support.process import Process
from tests.support.stories import reloaded, wait_for_states
from tests.support.waiting import wait_until
from tests.testapp.models import Ledger

SITECODE = Path(__file__).with_name("sitecode")

# With another thread running, children are not forked, and so import the site's code afresh.
SPAWNING = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()\n"

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_handler_that_only_the_urlconf_imports_is_run(site):
    site.write("siteapp/urls.py", SITECODE / "handler.py")
    outbox.publish("work")

    site.configure(ROOT_URLCONF="siteapp.urls").start("runscheduler")

    wait_for_states(done=1)


@pytest.mark.once
def test_a_script_with_settings_and_handlers_of_its_own_runs_them_in_its_process(site):
    command = [sys.executable, SITECODE / "standalone.py", json.dumps(connection.settings_dict)]
    outbox.publish("work")

    with Process(command, site.path / "log") as script:
        wait_for_states(done=1)
        assert script.stop() == 0

    assert "timeouts are not enforced" in script.output


@pytest.mark.once
def test_a_node_whose_workers_cannot_start_exits_and_says_so(site):
    site.configure(jobs=SPAWNING + "import multiprocessing; assert not multiprocessing.parent_process()")

    result = site.run("runscheduler", check=False)

    assert (result.returncode, "worker processes cannot start" in result.stderr) == (1, True)


@pytest.mark.once
def test_half_deployed_code_costs_an_event_no_attempt(site):
    whole = SPAWNING + (SITECODE / "handler.py").read_text()
    scheduler = site.configure(jobs=whole, durable_sched={"WORKER_LEASE": 6}).start("runscheduler")
    wait_until(Node.objects.filter(role="worker").exists)
    site.configure(jobs="raise ImportError")
    event = outbox.publish("work")
    scheduler.wait_for_output("could not start")

    site.configure(jobs=whole)

    wait_for_states(done=1)
    assert reloaded(event).errors == []


@pytest.mark.once
def test_a_handler_can_start_and_end_processes_of_its_own(site):
    site.configure(jobs=SITECODE / "forking.py").start("runscheduler")

    for count in (1, 2):
        outbox.publish("work")
        wait_for_states(done=count)

    [(total, _, start_method)] = set(Ledger.objects.values_list("value", "pid", "label"))
    assert (total, start_method) == (14, "None")
