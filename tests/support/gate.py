"""A place where a site's code waits for as long as a test says."""

import logging
import time
from pathlib import Path


class Gate:
    """It is a file. The site's code, which runs in the site's folder, has `Gate("x")`; a test has `Gate("x", site)`."""

    def __init__(self, name, site=None):
        folder = site.path if site else Path.cwd()
        self._closed, self._reached = folder / f"{name}.closed", folder / f"{name}.reached"

    def close(self):
        self._reached.unlink(missing_ok=True)
        self._closed.touch()
        return self

    def open(self):
        self._closed.unlink()

    def reached(self):
        """Whether anything has had to wait since it was closed."""
        return self._reached.exists()

    def pass_through(self):
        while self._closed.exists():
            self._reached.touch()
            time.sleep(0.05)


class GatedLogHandler(logging.Handler):
    """Blocks at the gate "logging", as a handler does whose mail server hangs."""

    def emit(self, record):
        Gate("logging").pass_through()


def gated_logging(level):
    """A `LOGGING` setting that prints our records, and then blocks on those of `level` or above."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"timed": {"format": "%(asctime)s %(levelname)s %(message)s"}},
        "handlers": {
            "console": {"class": "logging.StreamHandler", "level": "INFO", "formatter": "timed"},
            "gated": {"class": f"{__name__}.GatedLogHandler", "level": level},
        },
        "loggers": {"django_durable_sched": {"handlers": ["console", "gated"], "level": "DEBUG"}},
    }
