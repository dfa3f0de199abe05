"""The main process of `runscheduler`.

Once started, its main thread only looks after the workers and never waits for the database, so a stop is prompt.
"""

import logging
import socket
from contextlib import suppress
from multiprocessing.connection import wait
from time import monotonic

from ...exceptions import SchedError
from ...models import Node
from ...store import Database
from ...store.base import Wake
from ..maintenance import declarations
from ..maintenance.loop import Maintenance
from ..scheduler.leader import Scheduler
from . import connections, spawn, startup
from .heartbeat import Heartbeat, new_id
from .listener import Listener
from .options import Options
from .worker_process import WorkerLoops, WorkerProcess

logger = logging.getLogger(__name__)

# For the last writes, once the workers have gone. If the database is away, the leases run out by themselves.
_LAST_WRITES_SECONDS = 0.8
_MOST_FAILED_STARTS = 3


class Supervisor:
    def __init__(self, db: Database, options: Options) -> None:
        self._db, self._options = db, options
        self._heartbeat = Heartbeat(db, new_id(), Node.Role.TICK if options.ticks else Node.Role.SUPERVISOR)
        self._scheduler = Scheduler(db, self._heartbeat.node.id, self._events_arrived)
        self._maintenance = Maintenance(db, self._heartbeat, self._scheduler.leading.is_set, self._events_arrived)
        self._listener = Listener(db, self._wake)
        self._workers: list[WorkerProcess] = []
        self._own_loops: WorkerLoops | None = None
        if options.processes and not options.spawns:
            self._own_loops = WorkerLoops(db, new_id(), options)
        self._failed_starts: int | None = 0
        self._stop_by: float | None = None
        self._start_at = self._restart_delay = 0.0

    def run(self) -> None:
        self._wake_reader, self._wake_writer = socket.socketpair()
        with self._wake_reader, self._wake_writer:
            if self._options.spawns:
                connections.dedicate(self._db, self._heartbeat.node.id)
            if not startup.when_ready(self._db, self._join, self._sleep):
                return
            self._db.connection.close()
            self._start_threads()
            try:
                while self._stop_by is None:
                    self._replace_workers()
                    self._sleep(max(self._start_at - monotonic(), 0) or 1)
            finally:
                self._shut_down()

    def stop(self, *, at_once: bool = False) -> None:
        """Safe to call from a signal handler or another thread."""
        if self._stop_by is None or at_once:
            self._stop_by = monotonic() + (0 if at_once else self._options.grace)
        with suppress(OSError, AttributeError):
            self._wake_writer.send(b"!")

    def _join(self) -> None:
        self._heartbeat.join()
        declarations.review(self._db, self._heartbeat, retire=False)

    def _start_threads(self) -> None:
        self._maintenance.start()
        if self._options.ticks:
            self._scheduler.start()
        if self._db.can_listen():
            self._listener.start()
        if self._own_loops:
            self._own_loops.start()

    def _replace_workers(self) -> None:
        for worker in [worker for worker in self._workers if not worker.process.is_alive()]:
            logger.warning(
                "Worker %s %s, and is being replaced", worker.process.pid, spawn.how_it_ended(worker.process)
            )
            came_up = worker.came_up()
            self._forget(worker)
            self._count_start(came_up)
            # One that cannot even start must not be restarted in a tight loop.
            brief = monotonic() - worker.started_at < 5
            self._restart_delay = min(2 * self._restart_delay + 0.05, 2) if brief else 0
            self._start_at = monotonic() + self._restart_delay
        options = self._options
        while options.spawns and len(self._workers) < options.processes and monotonic() >= self._start_at:
            self._workers = [*self._workers, WorkerProcess(options)]

    def _count_start(self, came_up: bool) -> None:
        """Give up if no worker has ever started: a node that stayed would look alive and run nothing."""
        self._failed_starts = None if came_up or self._failed_starts is None else self._failed_starts + 1
        if self._failed_starts == _MOST_FAILED_STARTS * self._options.processes:
            raise SchedError("worker processes cannot start. Their error is above.")

    def _forget(self, worker: WorkerProcess) -> None:
        # A new list, because other threads may be going through the old one.
        self._workers = [other for other in self._workers if other is not worker]
        worker.stop()
        self._maintenance.worker_died(worker.id)

    def _shut_down(self) -> None:
        self.stop()
        logger.info("Stopping. Running handlers have %g s to finish.", self._options.grace)
        self._scheduler.stop()  # first, so that a standby takes over while our handlers finish
        self._listener.stop()
        for worker in self._workers:
            worker.stop()
        self._wait_for_workers()
        if self._own_loops:
            self._own_loops.stop(self._options.grace)
        self._maintenance.stop()
        deadline = monotonic() + _LAST_WRITES_SECONDS
        for thread in (self._scheduler, self._maintenance):
            if thread.is_alive():
                thread.join(max(deadline - monotonic(), 0))

    def _wait_for_workers(self) -> None:
        while self._workers:
            # Even with no grace, a worker gets a moment to hand back what it has not started.
            left = (self._stop_by or 0) + 0.1 - monotonic()
            self._sleep(min(max(left, 0), 1))
            for worker in self._workers:
                if left <= 0 and worker.process.is_alive():
                    logger.warning("Worker %s is out of time. What it was running will run again.", worker.process.pid)
                    worker.process.kill()
                    worker.process.join()
                if not worker.process.is_alive():
                    self._forget(worker)

    def _sleep(self, seconds: float) -> bool:
        """Wait, but not past a worker's end or a call to `stop`. False: we are stopping."""
        with suppress(InterruptedError):  # how Windows reports a Ctrl-C
            if self._wake_reader in wait(
                [self._wake_reader, *(worker.process.sentinel for worker in self._workers)], seconds
            ):
                self._wake_reader.recv(4096)
        return self._stop_by is None

    def _events_arrived(self) -> None:
        self._wake("events")

    def _wake(self, what: Wake) -> None:
        if what == "leader":
            self._scheduler.wake()
        elif what == "jobs":
            self._scheduler.jobs_changed()
        elif self._own_loops:
            self._own_loops.wake(what)
        else:
            for worker in self._workers:
                worker.wake(what)
