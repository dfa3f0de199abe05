"""What `targets.celery` and the importer of beat's entries both know about a Celery app."""

import logging
from typing import Any

#: What a payload may set. `link`, `chain` and the like would run a task that the topic does not name.
OPTIONS = (
    *("queue", "exchange", "exchange_type", "routing_key", "priority", "headers", "delivery_mode"),
    *("expires", "countdown", "eta", "time_limit", "soft_time_limit"),
    *("ignore_result", "shadow", "serializer", "compression", "retry", "retry_policy"),
)


def import_tasks(app: Any) -> None:
    """Import the modules that `autodiscover_tasks` and `include` name. Celery puts that off until a worker starts."""
    known = list(logging.root.manager.loggerDict.values())
    enabled = [logger for logger in known if isinstance(logger, logging.Logger) and not logger.disabled]
    try:
        app.loader.import_default_modules()
    finally:
        # Celery calls django.setup() again, where `disable_existing_loggers` would now silence the running worker.
        for logger in enabled:
            logger.disabled = False
