"""A backend for `django.tasks`, whose worker is `runscheduler`, and Django's `@task` with more options."""

from typing import TYPE_CHECKING

from .._core import lazy

if TYPE_CHECKING:
    from ._backend import DurableBackend
    from ._decorator import task
    from ._results import DurableResult
    from ._task import DurableTask
else:
    __getattr__ = lazy.exports(__name__, "._backend", "._results", "._task", "._decorator")

__all__ = ["DurableBackend", "DurableResult", "DurableTask", "task"]
