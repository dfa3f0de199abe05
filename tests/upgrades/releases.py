"""The releases that today's code must stay compatible with: one for each folder `v*` beside this file."""

import subprocess
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
PACKAGE = "django_durable_sched"


@dataclass(frozen=True)
class Release:
    name: str

    def __str__(self):
        return self.name

    @property
    def folder(self):
        return HERE / self.name

    @property
    def app(self):
        """The folder is also a Django app: the site whose data the release stored."""
        return f"{__package__}.{self.name}"

    @property
    def commit(self):
        return import_module(self.app).COMMIT

    def in_history(self):
        if not (CHECKOUT / ".git").exists():
            return False
        found = subprocess.run(["git", "rev-parse", "--quiet", "--verify", f"{self.commit}^{{commit}}"], **_GIT)
        # Only 1 means "no such commit". Any other trouble with git must fail the tests, not skip them.
        assert found.returncode in (0, 1), found.stderr
        return found.returncode == 0

    def install(self, directory):
        """Unpack the release's package into a directory, and return the package's path."""
        archive = subprocess.run(["git", "archive", self.commit, PACKAGE], check=True, **_GIT)
        subprocess.run(["tar", "-x", "-f", "-", "-C", directory], input=archive.stdout, check=True)
        return Path(directory, PACKAGE).resolve()


_GIT = {"cwd": CHECKOUT, "capture_output": True}
RELEASES = [Release(found.parent.name) for found in sorted(HERE.glob("v*/__init__.py"))]
