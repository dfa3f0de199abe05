"""Handlers that call C code which holds Python's lock, and others that wait at a gate."""

import ctypes
import mmap
import os
import threading
import time

from django_durable_sched import outbox
from tests.support.gate import Gate
from tests.support.notes import note, notes

libc = ctypes.PyDLL(None)  # Unlike `CDLL`, it keeps the lock during a call.


def gated(event):
    note(str(event.id), os.getpid())
    Gate(event.payload).pass_through()


outbox.handler("mail", max_attempts=2, backoff=0)(gated)
outbox.handler("at-most-once", max_attempts=1)(gated)


@outbox.handler("blocking", backoff=0)
def blocking(event):
    note(str(event.id), os.getpid())
    if len(notes(str(event.id))) == 1:
        # Each wakes, and then uses a little CPU in asking for the lock, as the other handlers of a big worker would.
        for _ in range(100):
            threading.Thread(target=time.sleep, args=[0.2], daemon=True).start()
        libc.sleep(event.payload)


@outbox.handler("computing", max_attempts=1)
def computing(event):
    """It spins until its test lets go of the spin lock in the file."""
    with open("spinlock", "r+b") as file:
        lock = ctypes.c_int.from_buffer(mmap.mmap(file.fileno(), 0))
    note(str(event.id), os.getpid())
    libc.pthread_spin_lock(ctypes.byref(lock))
