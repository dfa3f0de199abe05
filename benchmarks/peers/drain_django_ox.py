"""django-ox: `ox_worker` runs N no-op tasks on 4 threads."""

from contextlib import suppress
from time import perf_counter

from django.core.management import call_command
from django.db import transaction
from django.tasks import task

from benchmarks.common import analyze, arguments, count, report, setup_django

url, n = arguments(2000)
setup_django(url, ["django_ox"], TASKS={"default": {"BACKEND": "django_ox.backend.OxBackend"}})


@task
def noop() -> None:
    pass


def main() -> None:
    with transaction.atomic():
        for _ in range(n):
            noop.enqueue()
    analyze(url)

    start = perf_counter()
    with suppress(SystemExit):
        call_command("ox_worker", "--batch", "--concurrency", "4", "--interval", "0.01", verbosity=0, skip_checks=True)
    seconds = perf_counter() - start

    done = count(url, "SELECT count(*) FROM django_ox_oxtask WHERE status = 'SUCCESSFUL'")
    report("django-ox", "drain", n, seconds, done)


if __name__ == "__main__":
    main()
