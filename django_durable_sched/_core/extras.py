"""Importing a package that only an extra installs."""

from importlib import import_module
from typing import Any

from django.core.exceptions import ImproperlyConfigured


def require(module: str, extra: str) -> Any:
    """Return the module, or raise an error that names the extra."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImproperlyConfigured(
            f"This needs {module}, which is not installed. Run: pip install 'django-durable-sched[{extra}]'"
        ) from error
