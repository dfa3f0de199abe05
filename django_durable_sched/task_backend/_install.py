"""Registering handlers: one for each `DurableBackend` in `TASKS`, and one for each task that has our decorator.

A site that uses neither imports nothing for them, the tasks framework included.
"""

import logging
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from django.apps import apps
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import module_has_submodule

from .. import outbox
from .._core import registry
from ..exceptions import InvalidInput
from ._configured import Installed, backends

if TYPE_CHECKING:
    from ._task import DurableTask

logger = logging.getLogger(__name__)


class Declaration(NamedTuple):
    task: "DurableTask[Any, Any]"
    #: For `outbox.handler`.
    options: dict[str, Any]


#: By dotted path.
declared: dict[str, Declaration] = {}


def install() -> None:
    """Make the handlers match the setting."""
    backends.cache_clear()
    _unregister()
    for backend in backends().values():
        backend._register_handler()
    for declaration in declared.values():
        _register(declaration)


def declare(task: "DurableTask[Any, Any]", options: dict[str, Any]) -> None:
    path, declaration = task.module_path, Declaration(task, options)
    if earlier := declared.get(path):
        if earlier.task.func is task.func and (earlier.task.topic, earlier.options) != (task.topic, options):
            raise InvalidInput(f"{path} is declared as a task twice, with other options. Give each its own function.")
        _forget(path)  # Its module is being imported again.
    if not _in_a_handler():
        _register(declaration)
    declared[path] = declaration


def discover() -> None:
    """Import each app's `tasks` module. A worker needs a task's options before it claims its events."""
    if not (backends() or declared) or _in_a_handler():
        return
    for app in apps.get_app_configs():
        if module_has_submodule(app.module, "tasks"):
            try:
                import_module(f"{app.name}.tasks")
            except Exception:
                # It may be written for another queue, and need a package that this site does not have.
                logger.exception("%s.tasks cannot be imported, so no task in it can run", app.name)
    for path, declaration in list(declared.items()):
        if declaration.task.func.__module__ in sys.modules:
            _register(declaration)
        else:
            _forget(path)  # Its module failed half way.


def _in_a_handler() -> bool:
    # A module that a handler imports is known to that one process, which may be a subprocess: the worker that claims
    # its tasks' events would not apply their options. Left unregistered, they are reported in the same way everywhere.
    return apps.ready and outbox.current_event() is not None


def _register(declaration: Declaration) -> None:
    from . import _handlers  # It imports the tasks framework.

    _handlers.register(declaration.task, declaration.options)


def _forget(path: str) -> None:
    del declared[path]
    _unregister(path)


def _unregister(path: str | None = None) -> None:
    for pattern, handler in list(registry.handlers.items()):
        if isinstance(handler.function, Installed) and path in (None, handler.function.path):
            del registry.handlers[pattern]
    registry.handler_for.cache_clear()


@receiver(setting_changed)
def _follow(*, setting: str, **kwargs: object) -> None:
    if setting == "TASKS":
        install()
