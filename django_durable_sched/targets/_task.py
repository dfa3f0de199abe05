"""A task of `django.tasks` as a handler. It lives with the backend, which also reads the results of its runs."""

from ..task_backend.target import task

__all__ = ["task"]
