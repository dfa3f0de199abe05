import runpy
import subprocess
import sys

import django
import pytest
from django.core.exceptions import ImproperlyConfigured

from django_durable_sched import targets
from django_durable_sched.task_backend import _framework
from tests.support.site import CHECKOUT


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, check=True, stdout=subprocess.PIPE, text=True)


def test_no_extra_is_imported_until_its_target_is_used():
    loaded = python("-m", "tests.targets.sitecode.list_modules").stdout.split()
    assert "django_durable_sched.targets._webhook" in loaded
    assert not {"celery", "confluent_kafka", "httpx", "httpcore", "django.tasks", "django_tasks"} & set(loaded)


def test_the_backend_loads_before_the_apps_do():
    code = "from django_durable_sched.task_backend import DurableBackend; print(DurableBackend('default', {}).alias)"
    assert python("-c", code).stdout == "default\n"


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("celery", "celery", lambda: targets.celery(None)),
        ("confluent_kafka", "kafka", lambda: targets.kafka({}, "orders")),
        ("httpx", "webhooks", lambda: targets.webhook("", secret="")),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImproperlyConfigured, match=rf"django-durable-sched\[{extra}\]"):
        use()


@pytest.mark.parametrize("version", ["0.7.0", "0.9.0", "0.11.0"])
def test_a_backport_that_is_too_old_is_named(monkeypatch, tmp_path, version):
    (record := tmp_path / f"django_tasks-{version}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: django-tasks\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(django, "VERSION", (5, 2, 0, "final", 0))
    with pytest.raises(ImproperlyConfigured, match=rf"0\.12 or later, and {version} is installed.*sched\[tasks\]"):
        runpy.run_path(_framework.__file__, run_name=_framework.__name__)
