"""The releases whose data today's code must go on with: one for each folder `v*` beside this file."""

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

    @property
    def durable_sched(self):
        """The keys that its site sets in `DURABLE_SCHED`, beyond those of every site."""
        return getattr(import_module(self.app), "DURABLE_SCHED", {})

    @property
    def batch_members(self):
        return getattr(import_module(self.app), "BATCH_MEMBERS", ())

    def install(self, directory):
        """Unpack the release's package into a directory, and return the package's path."""
        archive = subprocess.run(
            ["git", "archive", self.commit, PACKAGE], check=True, cwd=CHECKOUT, capture_output=True
        )
        subprocess.run(["tar", "-x", "-f", "-", "-C", directory], input=archive.stdout, check=True)
        return Path(directory, PACKAGE).resolve()


RELEASES = [Release(found.parent.name) for found in sorted(HERE.glob("v*/__init__.py"))]
