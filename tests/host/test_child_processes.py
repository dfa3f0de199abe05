"""Workers, and the subprocesses of handlers, start as their parent did, and print as it does."""

import shlex
import sys
from pathlib import Path

import pytest

from django_durable_sched import outbox
from tests.support import wait_until
from tests.support.gate import Gate
from tests.testapp.models import Ledger

SITECODE = Path(__file__).with_name("sitecode")

pytestmark = [pytest.mark.once, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def site(site):
    return site.configure(jobs=SITECODE / "report_in.py")


def instead_of_manage_py(*command):
    return ["sh", "-c", f'shift 2; exec {shlex.join(map(str, command))} "$@"', "sh"]


def greetings(scheduler):
    """The setting, as a worker and a subprocess of it have it."""
    Ledger.objects.all().delete()
    for topic in ("thread", "subprocess"):
        outbox.publish(topic, "greeting")
    wait_until(lambda: Ledger.objects.count() == 2 or scheduler.returncode is not None, 60)
    assert len({scheduler.pid, *Ledger.objects.values_list("pid", flat=True)}) == 3
    assert "Traceback" not in scheduler.output
    return set(Ledger.objects.values_list("label", flat=True))


@pytest.mark.parametrize(
    ("arguments", "greeting"),
    [([], "hello"), (["--configuration", "Outlet"], "howdy"), (["--reload"], "hello")],
    ids=["default", "--configuration", "--reload"],
)
def test_with_django_configurations(site, arguments, greeting):
    site.write("manage.py", SITECODE / "configurations_manage.py")
    site.write("class_settings.py", SITECODE / "class_settings.py")

    scheduler = site.start("runscheduler", *arguments, env={"DJANGO_SETTINGS_MODULE": "class_settings"})

    assert greetings(scheduler) == {greeting}


def test_with_a_manage_py_that_does_other_things_first(site):
    site.write("manage.py", SITECODE / "busy_manage.py")
    site.write("vault_settings.py", "from site_settings import *; from vault import GREETING")

    scheduler = site.start("--greeting=hello", "runscheduler", env={"DJANGO_SETTINGS_MODULE": "vault_settings"})

    assert greetings(scheduler) == {"hello"}
    assert scheduler.stop() == 0


@pytest.mark.parametrize(
    "command",
    [[sys.executable, "-m", "django"], [Path(sys.executable).with_name("django-admin")]],
    ids=["python -m django", "django-admin"],
)
def test_with_no_manage_py(site, command):
    site.write("other_settings.py", "from site_settings import *; GREETING = 'hello'")
    (site.path / "manage.py").unlink()

    scheduler = site.start("runscheduler", "--settings", "other_settings", prefix=instead_of_manage_py(*command))

    assert greetings(scheduler) == {"hello"}
    assert scheduler.stop() == 0


def test_what_a_handler_prints_to_a_file_appears_while_it_runs(site):
    Gate("never", site).close()
    for topic in ("thread", "subprocess"):
        outbox.publish(topic)

    # To Python, an empty value is the same as none.
    scheduler = site.configure(jobs=SITECODE / "printing.py").start("runscheduler", env={"PYTHONUNBUFFERED": ""})

    scheduler.wait_for_output("printed by the thread")
    scheduler.wait_for_output("printed by the subprocess")
