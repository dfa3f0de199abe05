import ctypes
import os
import re
import subprocess
import sys
import time

from django_durable_sched import outbox
from tests.testapp.models import Ledger


@outbox.handler("work", max_attempts=2, backoff=0)
def work(event):
    if event.payload == "exit":
        os._exit(7)
    if event.payload == "segfault":
        ctypes.string_at(0)


def held(event):
    Ledger.objects.create(label="started", pid=os.getpid())
    deadline = time.monotonic() + 120
    while not Ledger.objects.filter(label="go on").exists() and time.monotonic() < deadline:
        time.sleep(0.05)


outbox.handler("held")(held)
outbox.handler("charge", max_attempts=1)(held)
outbox.handler("two-at-once", max_attempts=1, limits=[outbox.Concurrency(2)])(held)


@outbox.handler("hang", timeout=2, max_attempts=1)
def hang(event):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    Ledger.objects.bulk_create([Ledger(label="hanging", pid=pid) for pid in (os.getpid(), child.pid)])
    re.match("(a+)+$", "a" * 40 + "!")  # it holds the GIL for hours
