"""What becomes of one entry of another scheduler."""

from dataclasses import dataclass, field, replace
from enum import Enum

from .._core import conf
from ..jobs import Spec


class Verdict(str, Enum):
    IMPORTED = "imported"
    PAUSED = "imported paused"
    PRESENT = "already imported"
    LEFT_OUT = "left out"


class LeaveOut(Exception):
    """The entry's meaning cannot be kept. The message says why."""


@dataclass
class Entry:
    """`source` says where it was found. `name` and `topic` are its job's, and are empty if it could never have one."""

    source: str
    name: str = ""
    topic: str = ""
    registration: str = ""
    outcome: Verdict = Verdict.IMPORTED
    specs: list[Spec] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    #: Jobs that the entry may have had before its schedule was edited, and that would now run it twice.
    obsolete: list[str] = field(default_factory=list)

    def add(self, spec: Spec) -> None:
        """Raises `InvalidInput` for a job that could not be stored, so that it does not fail the others later."""
        # Beat's tables and a crontab are the whole site's, in whichever tenant the import is run.
        spec = replace(spec, tenant="", queue=conf.default_queue(), paused=self.outcome is Verdict.PAUSED)
        spec.check(routing=False)
        self.specs.append(spec)

    def note(self, reason: str) -> None:
        if reason not in self.reasons:
            self.reasons.append(reason)

    def pause(self, reason: str) -> None:
        self.outcome = Verdict.PAUSED
        self.specs = [replace(spec, paused=True) for spec in self.specs]
        self.note(reason)

    def leave_out(self, reason: object) -> None:
        self.outcome, self.specs, self.reasons = Verdict.LEFT_OUT, [], [str(reason)]
