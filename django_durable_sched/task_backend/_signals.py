"""Sending the framework's signals, and knowing when nobody would notice one."""

import logging
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.dispatch import Signal
from django.utils.log import RequireDebugTrue

from ._framework import TaskResult, TaskResultStatus, signals

_OWN_RECEIVERS = {id(signals.log_task_started), id(signals.log_task_finished)}


def is_heard(signal: Signal) -> bool:
    """Whether it has a receiver besides the framework's own, which only logs."""
    return any(key[0] not in _OWN_RECEIVERS for key, *_ in signal.receivers)


def send(signal: Signal, sender: type, result: "TaskResult[Any, Any]") -> None:
    # Django's default LOGGING builds two INFO records for each task, and then drops them unless DEBUG is on. That
    # would be half of the time that a short task takes here.
    if result.status == TaskResultStatus.FAILED or is_heard(signal) or _is_logged():
        signal.send_robust(sender, task_result=result)


def _is_logged() -> bool:
    return signals.logger.isEnabledFor(logging.INFO) and any(map(_writes_info, _handlers(signals.logger)))


def _handlers(logger: logging.Logger | None) -> Iterator[logging.Handler]:
    while logger:
        yield from logger.handlers
        logger = logger.parent if logger.propagate else None


def _writes_info(handler: logging.Handler) -> bool:
    return handler.level <= logging.INFO and (settings.DEBUG or RequireDebugTrue not in map(type, handler.filters))
