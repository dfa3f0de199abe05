"""Prints the attempts of a task whose module is imported before Django is set up."""

import django
from django.conf import settings

from django_durable_sched._core import registry

settings.TASKS = {"default": {"BACKEND": "django_durable_sched.task_backend.DurableBackend"}}

from . import hidden  # noqa: E402

call = hidden.with_options.using(tenant="acme").prepare()
django.setup()
print(registry.handler_for(call.topic).max_attempts)
