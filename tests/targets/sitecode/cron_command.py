"""A management command that does what one may when cron gives it a process."""

import fcntl
import multiprocessing
import os
import signal
import subprocess
from pathlib import Path

from django.core.management import BaseCommand

held = []


class Command(BaseCommand):
    def handle(self, **options):
        held.append(Path("chore.lock").open("w"))  # noqa: SIM115
        fcntl.flock(held[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.chdir("siteapp")
        signal.signal(signal.SIGTERM, lambda *_: self.stderr.write("signalled"))
        signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # which is how the pool ends its process
        subprocess.run(["echo", "handed over"], stdout=self.stdout, check=True)
        subprocess.run(["sh", "-c", "echo inherited >&2"], check=True)
        with multiprocessing.Pool(1) as pool:
            print("printed", pool.apply(abs, [-1]))
