"""Not in a `tasks` module, and imported by nothing that a worker loads."""

import os
from pathlib import Path

from tests.tasks.tasks import task
from tests.testapp.models import Ledger


@task
def send(name):
    if not Path("crashed").exists():
        Path("crashed").touch()
        os._exit(9)
    Ledger.objects.create(label=name)
    return name.upper()
