import os
import time

from django_durable_sched import outbox
from tests.support.gate import Gate
from tests.support.notes import note

# A new process is slow to start for as long as the gate is closed, whether it is forked or spawned.
os.register_at_fork(after_in_child=Gate("starting").pass_through)
Gate("starting").pass_through()


@outbox.handler("call", timeout=60, limits=[outbox.Rate(4, per=1)])
def call(event):
    note("calls", time.monotonic())


@outbox.handler("marker")
def marker(event):
    pass
