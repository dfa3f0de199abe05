"""What a site's code tells its test. It is kept in a file, which no rollback or outage undoes."""

import json
from pathlib import Path


def note(name, value):
    """For the site's code, which runs in the site's folder."""
    with open(f"{name}.notes", "ab", buffering=0) as file:
        file.write(f"{json.dumps(value)}\n".encode())


def notes(name, site=None):
    file = (site.path if site else Path.cwd()) / f"{name}.notes"
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []
