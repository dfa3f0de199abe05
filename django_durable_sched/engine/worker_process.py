"""A supervised worker process: the supervisor's handle on it, and its own main function.

They share a socket. A byte from the supervisor wakes the worker, and the end of the link stops it, so it also stops if
the supervisor dies. The worker sends the bytes below.
"""

import logging
import os
import socket
import sys
import threading
from contextlib import suppress
from math import inf
from time import monotonic

from ..models import Node
from ..store import Database, database
from ..store.dialects.base import Wake
from .delivery.loop import Deliverer
from .delivery.sweeper import Sweeper
from .processes import background, connections, spawn
from .processes.heartbeat import Heartbeat, new_id
from .processes.options import Options
from .worker.loop import Worker

_WELL, _RETIRING, _TOLD_TO_STOP = b"w", b"r", b"s"
#: With `--health-file`, a worker whose loops all make progress says so this often.
REPORT_EVERY = 1.0


class WorkerProcess:
    def __init__(self, options: Options) -> None:
        self.id = new_id()
        self.started_at = monotonic()
        #: When it last said that it is well. It first does once it is serving.
        self.well_at = -inf
        #: It is finishing its events before it is recycled; it was sent a signal to stop.
        self.retiring = self.told_to_stop = False
        self.link, theirs = socket.socketpair()
        self.link.setblocking(False)
        self.process = spawn.start(f"{__name__}.main", theirs, self.id, options)
        theirs.close()

    def wake(self, what: Wake) -> None:
        # A full link can be ignored: the worker is frozen, or has wake-ups waiting already.
        with suppress(OSError):
            self.link.send(what[:1].encode())

    def read(self) -> None:
        """Take note of what it has sent."""
        with suppress(BlockingIOError):
            with suppress(ConnectionError):
                while self.link.fileno() >= 0 and (said := self.link.recv(4096)):
                    self.well_at = monotonic() if _WELL in said else self.well_at
                    self.retiring |= _RETIRING in said
                    self.told_to_stop |= _TOLD_TO_STOP in said
            self.link.close()

    def stop(self) -> None:
        self.told_to_stop = True
        self.link.close()


class WorkerLoops:
    """What a worker process runs: events, notifications, and their sweep."""

    def __init__(self, db: Database, node_id: str, options: Options) -> None:
        heartbeat = Heartbeat(db, node_id, Node.Role.WORKER, options.queues, options.worker_connections)
        self.worker = Worker(db, heartbeat, options.threads, spawns=options.spawns, recycling=options.recycling)
        self._deliverer = Deliverer(db, options.threads)
        self._loops = [self.worker, self._deliverer, Sweeper(db, self._deliverer)]

    def start(self) -> None:
        for loop in self._loops:
            loop.start()

    def wake(self, what: str) -> None:
        """`what` is a `Wake`, or its first letter."""
        (self._deliverer if what.startswith("n") else self.worker).wake()

    def stalled(self) -> bool:
        # Not the sweep, which runs the site's code and may take any time.
        return self.worker.stalled() or self._deliverer.stalled()

    def stop(self, grace: float) -> None:
        deadline = monotonic() + grace
        for loop in self._loops:
            loop.stop()
        for loop in (self.worker, self._deliverer):
            loop.join(max(deadline - monotonic(), 0))


def main(link: socket.socket, node_id: str, options: Options) -> None:
    def say(what: bytes) -> None:
        with suppress(OSError):
            link.send(what)

    def end_link() -> None:
        say(_TOLD_TO_STOP)
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)

    def retire() -> None:
        # Its replacement starts now. No grace applies, so that no attempt is lost.
        say(_RETIRING)
        loops.stop(0)
        loops.worker.join()
        end_link()

    db = database()
    connections.dedicate(db, node_id)
    loops = WorkerLoops(db, node_id, options)
    loops.worker.on_retire = threading.Thread(target=retire, daemon=True).start
    say(_WELL)
    loops.start()
    # SIGTERM may be meant for this worker alone. Ending the link ends the loop below.
    spawn.on_stop_signal(lambda number: end_link())
    link.settimeout(REPORT_EVERY if options.health_file else None)
    report_at = 0.0
    with suppress(OSError):
        while (wakes := _receive(link)) is not None:
            for what in set(wakes):
                loops.wake(what)
            if options.health_file and monotonic() >= report_at and not loops.stalled():
                report_at = monotonic() + REPORT_EVERY / 2
                say(_WELL)
    loops.stop(options.grace)
    _exit()


def _receive(link: socket.socket) -> str | None:
    try:
        return link.recv(4096).decode() or None
    except TimeoutError:
        return ""


def _exit() -> None:
    """Leave normally if possible, so that exit hooks run, but do not wait for a thread that a handler left behind."""
    backstop = threading.Timer(1.5, os._exit, [0])
    backstop.daemon = True
    backstop.start()
    background.flush(0.5)
    sys.stdout.flush()
    logging.shutdown()
