"""django-vtasks: `runworker` runs N no-op async tasks from its database backend. It keeps no result."""

import os
import signal
import threading
from time import perf_counter, sleep

from django.core.management import call_command
from django.db import transaction
from django.tasks import task

from benchmarks.common import analyze, arguments, report, setup_django

url, n = arguments(2000)
backend = {"BACKEND": "django_vtasks.backends.db.DatabaseTaskBackend"}
setup_django(url, ["django_vtasks", "django_vtasks.db"], TASKS={"default": backend})
calls = 0
ended = 0.0


@task
async def noop() -> None:
    global calls, ended
    calls, ended = calls + 1, perf_counter()


def stop_when_done() -> None:
    deadline = perf_counter() + 300
    while calls < n and perf_counter() < deadline:
        sleep(0.05)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    from django_vtasks.db.models import QueuedTask

    with transaction.atomic():
        for _ in range(n):
            noop.enqueue()
    analyze(url)

    threading.Thread(target=stop_when_done, daemon=True).start()
    start = perf_counter()
    call_command("runworker", "--concurrency", "50")
    report("django-vtasks", "drain", n, ended - start, calls, n - QueuedTask.objects.count())


if __name__ == "__main__":
    main()
