"""Knowing when nobody would notice one of the framework's signals.

Django's default LOGGING builds two INFO records for each task, and then drops them unless DEBUG is on. That would be
half of the time that a short task takes here.
"""

import logging

from django.conf import settings
from django.dispatch import Signal
from django.utils.log import RequireDebugTrue

from ._framework import signals

_OWN_RECEIVERS = {id(signals.log_task_started), id(signals.log_task_finished)}


def is_heard(signal: Signal) -> bool:
    """Whether it has a receiver besides the framework's own, which only logs."""
    return bool(signal.receivers) and (len(signal.receivers) > 1 or signal.receivers[0][0][0] not in _OWN_RECEIVERS)


def is_logged() -> bool:
    """Whether some log handler would write the framework's INFO lines."""
    logger: logging.Logger | None = signals.logger if signals.logger.isEnabledFor(logging.INFO) else None
    while logger:
        for handler in logger.handlers:
            if handler.level <= logging.INFO and (RequireDebugTrue not in map(type, handler.filters) or settings.DEBUG):
                return True
        logger = logger.parent if logger.propagate else None
    return False
