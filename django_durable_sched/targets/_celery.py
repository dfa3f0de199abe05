"""Sending an event to Celery's workers, as beat would."""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from django.utils.dateparse import parse_datetime

from .._core import extras, validate
from ..exceptions import InvalidInput
from ..outbox import Abort, Event, payloads
from . import _rabbitmq
from .celery_app import OPTIONS, import_tasks

_loading = threading.Lock()


def celery(app: Any, *, prefix: str = "celery.", confirm_timeout: validate.Duration = 10) -> Callable[[Event], None]:
    """Send the task whose name is the topic without `prefix`, with the payload's `args`, `kwargs` and `options`."""
    if not isinstance(app, extras.require("celery", "celery").Celery):
        raise InvalidInput(f"app must be a Celery application, not {validate.show(app)}.", "app")
    prefix = validate.name(prefix, "prefix", blank=True)
    producers = _rabbitmq.Producers(
        app, validate.duration(confirm_timeout, "confirm_timeout", zero=False).total_seconds()
    )
    loaded = threading.Event()

    def send_to_celery(event: Event) -> None:
        name = event.topic.removeprefix(prefix)
        args, kwargs, given = payloads.parts(event.payload, args=list, kwargs=dict, options=dict)
        options = _options(given, event)
        with _loading:
            if not loaded.is_set():
                import_tasks(app)
                loaded.set()
        # Only `apply_async` knows a task's own options. A task that lives in another code base is sent by name.
        send = app.tasks[name].apply_async if name in app.tasks else partial(app.send_task, name)
        options["task_id"] = str(event.uid)
        if (name in app.tasks and app.conf.task_always_eager) or not _rabbitmq.is_broker_of(app):
            send(args, kwargs, **options)
            return
        with producers.lend() as producer:
            # The event's attempts are the retries. Celery's would each leave another copy with a blocked broker.
            send(args, kwargs, **options | {"producer": producer, "retry": False})

    return send_to_celery


def _options(given: dict[str, Any], event: Event) -> dict[str, Any]:
    # Passed on, a None would hide the task's own value.
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if name not in OPTIONS:
            raise Abort(f"option {validate.show(name)} is not passed to Celery. Use one of: {', '.join(OPTIONS)}.")
        if name == "eta" or (name == "expires" and not isinstance(value, int | float)):
            options[name] = _moment(name, value)
    headers = options.get("headers", {})
    if not isinstance(headers, dict):
        raise Abort(f"option headers must be a dict, not {validate.show(headers)}.")
    # The headers that beat sends, by which django-celery-results and monitors know a periodic task.
    of_beat = {"celery_beat_task": True, "periodic_task_name": event.job_name} if event.job_name else {}
    return {**options, "headers": {**of_beat, **headers}} if of_beat else options


def _moment(name: str, value: Any) -> datetime:
    with suppress(TypeError, ValueError):
        if moment := parse_datetime(value):
            return moment
    raise Abort(f"option {name} is {validate.show(value)}, which is no time. Write it as 2026-10-09T07:30:00Z.")
