"""Django 5.2 has no tasks of its own, and takes them from django-tasks."""

from importlib import metadata

from django.core.exceptions import ImproperlyConfigured
from django.utils.version import get_version_tuple

#: The first with the names that Django 6 has. The `tasks` extra asks for the same.
OLDEST = "0.12"


def require() -> None:
    try:
        installed = metadata.version("django-tasks")
    except metadata.PackageNotFoundError:
        installed = None
    if installed is None or get_version_tuple(installed) < get_version_tuple(OLDEST):
        raise ImproperlyConfigured(
            f"On Django 5.2, tasks need django-tasks {OLDEST} or later, and {installed or 'none'} is installed. "
            "Run: pip install 'django-durable-sched[tasks]'"
        )
