import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from django.core.signing import Signer

from django_durable_sched import health, outbox, testing
from django_durable_sched.task_backend import _declared, _install
from tests.support.site import CHECKOUT
from tests.support.stories import MONDAY, reloaded

from . import ours

SITECODE = Path(__file__).with_name("sitecode")


@pytest.fixture
def app(db, settings, tmp_path, monkeypatch):
    """The folder of an installed app, with a module `hidden` of tasks."""
    (folder := tmp_path / "lateapp").mkdir()
    (folder / "__init__.py").touch()
    shutil.copy(SITECODE / "hidden.py", folder)
    monkeypatch.syspath_prepend(tmp_path)
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, "lateapp"]
    yield folder
    for name in [name for name in sys.modules if name.partition(".")[0] == "lateapp"]:
        del sys.modules[name]


def enqueued_elsewhere(name):
    path = f"lateapp.hidden.{name}"
    return outbox.publish(f"sched.task.default:{path}", {"voucher": Signer(salt=_declared._SALT).sign(path)})


def test_a_task_that_an_apps_tasks_module_imports_is_found(durable, app):
    (app / "tasks.py").write_text("from . import hidden")
    with testing.simulate(MONDAY) as sim:
        events = [enqueued_elsewhere("with_options"), outbox.publish("hidden.topic")]
        sim.drain()
    assert [reloaded(event).result for event in events] == ["ran", "ran"]


def test_one_that_workers_do_not_import_is_reported_and_does_not_run_without_its_options(durable, app, lenient_sim):
    bare, with_options = enqueued_elsewhere("bare"), enqueued_elsewhere("with_options")
    outbox.publish("hidden.topic")
    lenient_sim.advance(hours=1)
    assert (reloaded(bare).result, reloaded(with_options).state) == ("ran", "pending")
    assert "Import lateapp.hidden in an app's tasks module" in with_options.reason
    assert [each.topic for each in health.check().unhandled_topics] == ["hidden.topic", with_options.topic]


def test_a_result_is_read_by_a_process_that_has_not_imported_its_task(durable, app):
    (app / "tasks.py").write_text("from . import hidden")
    result = ours.add.get_backend().get_result(outbox.publish("hidden.topic").uid)
    assert result.task.name == "with_a_topic"


def test_a_tasks_module_that_cannot_be_imported_is_logged_and_stops_nothing_else(durable, app, caplog):
    (app / "tasks.py").write_text((SITECODE / "hidden.py").read_text() + "import no_such_queue")
    with testing.simulate(MONDAY) as sim:
        result, event = ours.echo.enqueue(1), outbox.publish("hidden.topic")
        sim.drain()
    assert (result.wait_result(0), reloaded(event).state) == (1, "pending")
    assert "lateapp.tasks cannot be imported" in caplog.text


def test_a_site_without_our_tasks_has_no_module_imported(app):
    (app / "tasks.py").touch()
    _install.declared.clear()
    with testing.simulate(MONDAY):
        assert "lateapp.tasks" not in sys.modules


def test_a_module_can_be_imported_again(durable, app, sim):
    import_module("lateapp.hidden")
    del sys.modules["lateapp.hidden"]
    result = import_module("lateapp.hidden").with_a_topic.enqueue()
    sim.drain()
    assert result.task.get_result(result.id).return_value == "ran"


def test_a_task_can_be_declared_before_the_apps_are_loaded():
    command = [sys.executable, "-m", "tests.tasks.sitecode.declare_early"]
    assert subprocess.check_output(command, cwd=CHECKOUT, text=True) == "3\n"
