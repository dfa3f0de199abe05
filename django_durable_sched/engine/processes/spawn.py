"""Starting a child process. The child imports this module before Django is set up, so it imports no models."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from functools import partial
from importlib import import_module
from multiprocessing.process import BaseProcess
from typing import Any

import django
from django.conf import settings
from django.utils.module_loading import import_string

from ... import registry

_PACKAGE_LOGGER = logging.getLogger("django_durable_sched")
_verbosity = 1


def start(target: str, *args: Any) -> BaseProcess:
    """Call the function at a dotted path in a new interpreter. Never a fork: it would share threads and sockets."""
    modules = {pattern: getattr(handler.function, "__module__", "") for pattern, handler in registry.handlers.items()}
    process = multiprocessing.get_context("spawn").Process(target=_main, args=(target, _verbosity, modules, *args))
    process.start()
    return process


def would_match_us() -> bool:
    """Whether a child would have the settings and handlers of the program that called the command."""
    in_the_script = any(getattr(h.function, "__module__", "") == "__main__" for h in registry.handlers.values())
    return (
        bool(settings.SETTINGS_MODULE) and not in_the_script and threading.current_thread() is threading.main_thread()
    )


def log_to_console(verbosity: int) -> None:
    """Show our log lines, here and in child processes, unless the site's `LOGGING` already sends them somewhere."""
    global _verbosity
    _verbosity = verbosity
    if not _PACKAGE_LOGGER.hasHandlers():
        console = logging.StreamHandler()
        console.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        _PACKAGE_LOGGER.addHandler(console)
        _PACKAGE_LOGGER.setLevel({0: logging.WARNING, 1: logging.INFO}.get(verbosity, logging.DEBUG))


def on_stop_signal(stop: Callable[[int], None]) -> dict[int, Any]:
    """Call `stop` on Ctrl-C and SIGTERM, and return the handlers that it replaces. Only the main thread can."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGBREAK") if hasattr(signal, name)]
    return {number: signal.signal(number, lambda number, frame: stop(number)) for number in numbers}


def restore_signals(replaced: dict[int, Any]) -> None:
    for number, handler in replaced.items():
        signal.signal(number, handler)


def how_it_ended(process: BaseProcess) -> str:
    code = process.exitcode or 0
    return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"


def _main(target: str, verbosity: int, modules: dict[str, str], *args: Any) -> None:
    # A terminal or systemd signals every process of the service. The parent says when a child is to stop.
    replaced = on_stop_signal(lambda number: None)
    # A handler that starts processes of its own must find things as they are in any other program.
    multiprocessing.set_start_method(None, force=True)
    if hasattr(os, "register_at_fork"):
        _restore_after_forks(replaced)
    django.setup()
    log_to_console(verbosity)
    _register_as_the_parent_did(modules)
    import_string(target)(*args)


def _restore_after_forks(replaced: dict[int, Any]) -> None:
    # The signals are blocked across the fork. Otherwise one that is sent to the new child at once, as a pool of
    # processes does when it ends, could reach our handler there first, and be lost.
    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, replaced)

    def in_the_child() -> None:
        restore_signals(replaced)
        unblock()

    block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, replaced)
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=in_the_child)


def _register_as_the_parent_did(modules: dict[str, str]) -> None:
    """The parent's system checks imported the URLconf, and so the handlers that live beside views."""
    for pattern, module in modules.items():
        for name in filter(None, (getattr(settings, "ROOT_URLCONF", None), module)):
            if pattern not in registry.handlers:
                import_module(name)
        if pattern not in registry.handlers:
            _PACKAGE_LOGGER.error("Workers lack the handler of %r. Register it in an app's jobs module.", pattern)
