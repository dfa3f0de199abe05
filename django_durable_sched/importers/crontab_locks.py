"""The locks that crontab lines share. A job's `overlap` knows only the job's own runs, so it cannot stand for those."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from . import shell
from .crontab_programs import WRAPPERS, program_of, unwrap
from .entry import Entry

_MOST_NAMED = 3


def taken_by(command: str, variables: Mapping[str, str], directory: str = "~", depth: int = 0) -> Iterator[str]:
    """The locks that a command takes, whether or not it is a management command."""
    steps = shell.parse(command, variables, depth)
    # `flock 9` locks the file that a redirection has opened as 9.
    opened = {operator[0]: target for step in steps for operator, target in step.redirects if operator[0].isdigit()}
    for step in steps:
        if program_of(step.words[0]) == "cd" and step.words[1:]:
            directory = _path(directory, step.words[-1].text)
        for index, word in enumerate(step.words):
            if program_of(word) in WRAPPERS and (lock := unwrap(step.words[index:]).lock):
                yield _path(directory, opened.get(lock.name, lock.name))
        if script := step.script:
            yield from taken_by(script, variables, directory, depth + 1)


def pause_sharers(holders: Mapping[str, Sequence[Entry]]) -> None:
    for lock, entries in holders.items():
        lines = [entry.source.partition(":")[0] for entry in entries]
        for index, entry in enumerate(entries):
            if entry.specs and len(entries) > 1:
                others = [line for at, line in enumerate(lines[: _MOST_NAMED + 1]) if at != index][:_MOST_NAMED]
                more = " and more" if len(entries) > len(others) + 1 else ""
                entry.pause(
                    f"It shares the lock {lock!r} with {', '.join(others)}{more}, and as a job it could run at the "
                    "same time. Take the lock in the command itself."
                )


def _path(directory: str, name: str) -> str:
    """One spelling for one file. Cron starts each line in the home directory."""
    name = re.sub(r"^\$(HOME\b|\{HOME\})", "~", name)
    path = posixpath.normpath(name if name.startswith(("~", "$")) else posixpath.join(directory, name))
    return re.sub(r"^/var/(?:run/|(?=lock/))", "/run/", path)
