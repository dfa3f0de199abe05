"""The CPU time of `django.setup()` for a site with the admin, with this app and without, each in new processes."""

import os
import subprocess
import sys
from statistics import median

from benchmarks import ours
from benchmarks.common import arguments

PROGRAM = """
import time, django
from django.conf import settings
settings.configure(**{settings!r})
start = time.process_time()
django.setup()
print(time.process_time() - start)
"""
STOCK = [f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "sessions", "messages", "staticfiles")]
WITH_APP = [*STOCK, "django_durable_sched"]
SITES = {
    "without": {"INSTALLED_APPS": STOCK},
    "with": {"INSTALLED_APPS": WITH_APP},
    "with_tasks": {
        "INSTALLED_APPS": WITH_APP,
        "TASKS": {"default": {"BACKEND": "django_durable_sched.task_backend.DurableBackend"}},
    },
}
# PostgreSQL's driver is slow to import, and would flatter the ratio.
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}


def milliseconds(settings):
    program = PROGRAM.format(settings={**settings, "DATABASES": DATABASES})
    with_bytecode = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    return 1000 * float(subprocess.check_output([sys.executable, "-c", program], env=with_bytecode))


def measure(n):
    # The first round, which may compile the bytecode, is not counted.
    _, *rounds = [{name: milliseconds(settings) for name, settings in SITES.items()} for _ in range(n + 1)]
    times = {f"{name}_ms": round(median(each[name] for each in rounds), 1) for name in SITES}
    ratios = {
        f"{name}_ratio": round(median(each[name] / each["without"] for each in rounds), 3)
        for name in ("with", "with_tasks")
    }
    ours.emit("startup", **times, **ratios)


if __name__ == "__main__":
    measure(arguments(30)[1])
