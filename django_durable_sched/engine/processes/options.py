"""What `runscheduler` was asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    ticks: bool
    processes: int
    queues: tuple[str, ...]
    #: For each process. 0: handlers and routes run on the caller's thread.
    threads: int
    grace: float
    #: False if the command was called by a program whose settings or handlers a child process would not have.
    spawns: bool
