"""The words before `manage.py`: variables, wrappers and the interpreter."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from .crontab_programs import DROPPED, LOADERS, PYTHON, SHELLS, WRAPPERS, Overlap, Syntax, Wrapped, program_of, unwrap
from .entry import Entry, LeaveOut
from .shell import Word

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PYTHON_SYNTAX = Syntax("-W -X")


@dataclass
class Call:
    """A management command, with what a job can keep of its directory, variables and wrappers."""

    arguments: list[str] = field(default_factory=list)
    directory: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    overlap: Overlap = "allow"
    timeout: float | None = None


def read_launcher(entry: Entry, call: Call, words: list[Word], *, runs_script: bool) -> None:
    while words:
        program = program_of(words[0])
        if words[0].is_assignment:
            call.environment |= assignments(words[:1])
            words = words[1:]
        elif program in WRAPPERS:
            wrapped = unwrap(words)
            _read_wrapper(entry, call, wrapped)
            words = wrapped.command
        elif runs_script and program in SHELLS:
            return
        elif PYTHON.fullmatch(program):
            # What is left is a script or module that runs the command, as in `python -m dotenv run manage.py`.
            words = unwrap(words, _PYTHON_SYNTAX).command
        elif re.search(r"[^\W\d]", program):
            words = _read_unknown_program(entry, words)
        else:
            raise LeaveOut(f"It runs {words[0].text!r}, which is not Python or a management command.")


def assignments(words: Sequence[Word]) -> dict[str, str]:
    return {word.text.partition("=")[0]: word.text.partition("=")[2] for word in words if word.is_assignment}


def _read_unknown_program(entry: Entry, words: list[Word]) -> list[Word]:
    """Import the entry paused, and return the words from the next known wrapper, shell or interpreter on."""

    def is_its_own(word: Word) -> bool:
        name = program_of(word)
        is_known = name in WRAPPERS or name in SHELLS or PYTHON.fullmatch(name)
        # As in `docker exec` and `envdir /srv/env`, a wrapper's name may be an ordinary word too.
        return not is_known or name in ("exec", "command", "env", "time")

    own = [words[0], *takewhile(is_its_own, words[1:])]
    text = " ".join(word.text for word in own)
    if program_of(words[0]) in LOADERS:
        entry.pause(environment_from(text))
    else:
        entry.pause(f"It runs through {text!r}, and the job will not.")
    return words[len(own) :]


def environment_from(source: str) -> str:
    return f"It takes its environment from {source!r}, and the job will have the scheduler's."


def _read_wrapper(entry: Entry, call: Call, wrapped: Wrapped) -> None:
    program = wrapped.program
    if lock := wrapped.lock:
        call.overlap = lock.overlap
        entry.note(f"{program} becomes overlap={call.overlap!r}, which holds back this job's own runs only.")
    if program in DROPPED:
        entry.note(f"{program} is dropped: the job runs as the scheduler does.")
    if source := wrapped.value("-e" if program == "chpst" else "--env-file"):
        entry.pause(environment_from(source))
    if program in ("env", "chpst") and (directory := wrapped.value("-C", "--chdir")):
        call.directory = posixpath.join(call.directory, directory)
    if root := wrapped.value("-/"):
        entry.pause(f"It runs with {root!r} as its root directory, and the job will not.")
    if program == "pipenv":
        entry.note("pipenv also loads the project's .env file, if there is one. The job will not.")
    elif program == "run-this-one":
        entry.pause("run-this-one kills an earlier run that is still going, and the job will not. Give it a timeout.")
    elif program == "timeout" and wrapped.operands:
        if not (limit := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)([smhd]?)", wrapped.operands[0])):
            raise LeaveOut(f"Its timeout, {wrapped.operands[0]!r}, is not a duration.")
        call.timeout = float(limit[1]) * _SECONDS[limit[2]] or None
