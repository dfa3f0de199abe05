"""A Django project on disk, for tests that need real `manage.py` processes.

SITECODE = Path(__file__).with_name("sitecode")

@pytest.mark.django_db(transaction=True)
def test_a_worker_runs_an_event(site):
    site.configure(jobs=SITECODE / "ledger.py", durable_sched={"POLL_INTERVAL": 0.1})
    scheduler = site.start("runscheduler")
    outbox.publish("ledger.write")
    wait_until(Ledger.objects.exists, message=lambda: scheduler.output)
    assert scheduler.stop() == 0
    site.run(SITECODE / "audit.py", "an argument")

What a site runs is kept in a folder `sitecode` beside the tests, where ruff checks it, and is given as a `Path`.
A string is taken as the text itself, which suits a single line.
"""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

from .process import Process

CHECKOUT = Path(__file__).parents[2]
MANAGE = Path(__file__).with_name("sitecode") / "manage.py"


class Site:
    """The test settings on `database` (an entry for `DATABASES`), plus an app `siteapp` with a `jobs` module."""

    def __init__(self, path, database):
        self.path = Path(path)
        self.processes = []
        self._settings = {"DATABASES": {"default": dict(database)}}
        self._durable_sched = {}
        self.write("manage.py", MANAGE)
        self.write("siteapp/__init__.py", "")
        self.configure(jobs="")

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for process in self.processes:
            process.destroy()

    def configure(self, jobs=None, *, durable_sched=None, database=None, **settings):
        """Change what is named and keep the rest. Processes that start from now on see it.

        `jobs` is written to `siteapp/jobs.py`, `durable_sched` holds keys to set in `DURABLE_SCHED`, and other
        keywords are Django settings.
        """
        if jobs is not None:
            self.write("siteapp/jobs.py", jobs)
        if database is not None:
            self._settings["DATABASES"] = {"default": dict(database)}
        self._settings |= settings
        self._durable_sched |= durable_sched or {}
        lines = [
            "import datetime",
            "from pathlib import PosixPath",
            "from tests.settings import *",
            "INSTALLED_APPS = [*INSTALLED_APPS, 'siteapp']",
            *(f"{name} = {value!r}" for name, value in self._settings.items()),
        ]
        if self._durable_sched:
            lines.append(f"DURABLE_SCHED = DURABLE_SCHED | {self._durable_sched!r}")
        self.write("site_settings.py", "\n".join(lines) + "\n")
        return self

    def write(self, name, source):
        """Put a file in the project. `source` is a `Path` to copy, or the text."""
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source.read_text() if isinstance(source, Path) else textwrap.dedent(source))
        # Python would trust the bytecode of a file that was rewritten within a second to the same length.
        for bytecode in file.parent.glob(f"__pycache__/{file.stem}.*.pyc"):
            bytecode.unlink()
        return file

    def run(self, *arguments, check=True, timeout=60, env=None, prefix=(), input=""):
        """Run a management command, or the script at a `Path`, to its end. With `check`, a non-zero exit fails."""
        __tracebackhide__ = True
        result = subprocess.run(
            self._command(arguments, prefix),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
            **self._options(env),
        )
        if check and result.returncode:
            raise AssertionError(f"{arguments} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
        return result

    def start(self, *arguments, env=None, prefix=()):
        """Start a management command or a script. `prefix` wraps it, as in `["faketime", "-f", "+1h"]`."""
        log = self.path / f"process-{len(self.processes)}.log"
        self.processes.append(Process(self._command(arguments, prefix), log, **self._options(env)))
        return self.processes[-1]

    def _command(self, arguments, prefix):
        if isinstance(arguments[0], Path):
            argv = list(map(str, arguments))
            code = f"import runpy, sys; sys.argv = {argv!r}; runpy.run_path(sys.argv[0], run_name='__main__')"
            arguments = ["shell", "--no-imports", "--command", code]
        return [*prefix, sys.executable, "manage.py", *map(str, arguments)]

    def _options(self, env):
        ours = {
            "DJANGO_SETTINGS_MODULE": "site_settings",
            "PYTHONPATH": os.pathsep.join([str(self.path), str(CHECKOUT)]),
            "PYTHONUNBUFFERED": "1",
        }
        return {"cwd": self.path, "env": os.environ | ours | (env or {})}
