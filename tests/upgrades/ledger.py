"""What a site's code did, in order, in a file that all its processes append to."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

from django.conf import settings

from .releases import PACKAGE


def note(what, **details):
    line = json.dumps({"what": what, **details})
    with open(settings.LEDGER, "a") as file:
        file.write(f"{line}\n")


def entries():
    path = Path(settings.LEDGER)
    # The last piece is empty, or a line that is still being written.
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [SimpleNamespace(**json.loads(line)) for line in lines]


def noted(prefix=""):
    return [entry.what for entry in entries() if entry.what.startswith(prefix)]


def running_code():
    """The directory that this process has the package from. An editable install could supply a part of it."""
    modules = [module for name, module in sys.modules.copy().items() if name.partition(".")[0] == PACKAGE]
    (directory,) = {module.__file__.rpartition(f"/{PACKAGE}/")[0] for module in modules}
    return str(Path(directory, PACKAGE).resolve())
