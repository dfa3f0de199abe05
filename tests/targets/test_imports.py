import subprocess
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured

from django_durable_sched import targets
from tests.support.site import CHECKOUT


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, check=True, stdout=subprocess.PIPE, text=True)


def test_no_extra_is_imported_until_its_target_is_used():
    loaded = python("-m", "tests.targets.sitecode.list_modules").stdout.split()
    assert "django_durable_sched.targets._webhook" in loaded
    assert not {"celery", "httpx", "httpcore", "django.tasks", "django_tasks"} & set(loaded)


def test_the_backend_loads_before_the_apps_do():
    code = "from django_durable_sched.task_backend import DurableBackend; print(DurableBackend('default', {}).alias)"
    assert python("-c", code).stdout == "default\n"


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [("celery", "celery", lambda: targets.celery(None)), ("httpx", "webhooks", lambda: targets.webhook("", secret=""))],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImproperlyConfigured, match=rf"django-durable-sched\[{extra}\]"):
        use()
