"""A supervised worker process: the supervisor's handle on it, and its own main function."""

import logging
import os
import socket
import sys
import threading
from contextlib import suppress
from time import monotonic

from ...models import Node
from ...store import Database, database
from ...store.base import Wake
from ..delivery.loop import Deliverer
from ..delivery.sweeper import Sweeper
from ..workers.loop import Worker
from . import connections, spawn
from .heartbeat import Heartbeat, new_id
from .options import Options


class WorkerProcess:
    """A byte on the link wakes the worker. The end of the link stops it, so it also stops if the supervisor dies."""

    def __init__(self, options: Options) -> None:
        self.id = new_id()
        self.started_at = monotonic()
        self._link, theirs = socket.socketpair()
        self._link.setblocking(False)
        self.process = spawn.start(f"{__name__}.main", theirs, self.id, options)
        theirs.close()

    def wake(self, what: Wake) -> None:
        # A full link can be ignored: the worker is frozen, or has wake-ups waiting already.
        with suppress(OSError):
            self._link.send(what[:1].encode())

    def came_up(self) -> bool:
        """Whether it got as far as serving. Ask once, after its end."""
        try:
            return bool(self._link.recv(1))
        except OSError:
            return False

    def stop(self) -> None:
        self._link.close()


class WorkerLoops:
    """What a worker process runs: events, notifications, and their sweep."""

    def __init__(self, db: Database, node_id: str, options: Options) -> None:
        heartbeat = Heartbeat(db, node_id, Node.Role.WORKER, options.queues)
        self._worker = Worker(db, heartbeat, options.threads, spawns=options.spawns)
        self._deliverer = Deliverer(db, options.threads)
        self._loops = [self._worker, self._deliverer, Sweeper(db, self._deliverer)]

    def start(self) -> None:
        for loop in self._loops:
            loop.start()

    def wake(self, what: str) -> None:
        """`what` is a `Wake`, or its first letter."""
        (self._deliverer if what.startswith("n") else self._worker).wake()

    def stop(self, grace: float) -> None:
        deadline = monotonic() + grace
        for loop in self._loops:
            loop.stop()
        for loop in (self._worker, self._deliverer):
            loop.join(max(deadline - monotonic(), 0))


def main(link: socket.socket, node_id: str, options: Options) -> None:
    db = database()
    connections.dedicate(db, node_id)
    loops = WorkerLoops(db, node_id, options)
    loops.start()
    # SIGTERM may be meant for this worker alone. Shutting the link ends the loop below.
    spawn.on_stop_signal(lambda number: _shut(link))
    with suppress(OSError):
        link.send(b"!")
        while wakes := link.recv(4096):
            for what in set(wakes.decode()):
                loops.wake(what)
    loops.stop(options.grace)
    _exit()


def _shut(link: socket.socket) -> None:
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


def _exit() -> None:
    """Leave normally if possible, so that exit hooks run, but do not wait for a thread that a handler left behind."""
    logging.shutdown()
    sys.stdout.flush()
    backstop = threading.Timer(1, os._exit, [0])
    backstop.daemon = True
    backstop.start()
