"""The programs that crontab lines put before a command: how each reads its arguments, and how to tell one from
the user that comes first in a line of /etc/cron.d.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from .shell import Word

Overlap = Literal["allow", "skip", "queue"]


class Syntax(NamedTuple):
    """The options that take a value, and how many other words come before the command."""

    valued: str = ""
    operands: int = 0


MANAGE = frozenset({"manage.py", "django-admin", "django-admin.py"})
PYTHON = re.compile(r"(?:python|pypy)[0-9.]*|\$\{?\w*PY\w*\}?")
SHELLS = frozenset({"sh", "bash", "dash", "zsh"})
#: Programs that only find the interpreter, or change what becomes of its output.
_TRANSPARENT = {
    **dict.fromkeys(("exec", "command", "nohup", "setsid", "chronic", "cronic", "pipenv", "hatch", "rye"), Syntax()),
    **dict.fromkeys(("poetry", "uv", "pdm"), Syntax("--project --directory -C -P -p --python --env-file")),
    **dict.fromkeys(("conda", "mamba", "micromamba"), Syntax("-n --name -p --prefix")),
    "env": Syntax("-u --unset -C --chdir"),
    "stdbuf": Syntax("-i -o -e"),
    "time": Syntax("-f --format -o --output"),
}
#: Programs that set a user or a priority.
DROPPED = {
    **dict.fromkeys(("sudo", "doas", "runuser"), Syntax("-u --user -g --group")),
    **dict.fromkeys(("setuidgid", "s6-setuidgid", "setuser", "gosu", "su-exec", "chrt", "taskset"), Syntax("", 1)),
    "chpst": Syntax("-u -U -b -e -/ -C -n -l -L -m -d -o -p -f -c -r -t"),
    "ionice": Syntax("-c --class -n --classdata"),
    "nice": Syntax("-n --adjustment"),
    "nocache": Syntax("-n"),
}
#: Programs that take a lock: their syntax, whether they wait or skip if it is held, and the options that reverse that.
_LOCKING: Mapping[str, tuple[Syntax, Overlap, str]] = {
    "flock": (
        Syntax("-w --wait --timeout -E --conflict-exit-code", 1),
        "queue",
        "-n --nb --nonblock --nonblocking -w --wait --timeout",
    ),
    "lockf": (Syntax("-t", 1), "queue", "-t"),
    "setlock": (Syntax("", 1), "queue", "-n"),
    "s6-setlock": (Syntax("-t", 1), "queue", "-n -t"),
    "lckdo": (Syntax("-W -E", 1), "skip", "-w"),
    "withlock": (Syntax("-t", 1), "skip", "-w --wait"),
    "lockrun": (Syntax("-L --lockfile"), "skip", "-W --wait"),
    **dict.fromkeys(("run-one", "run-this-one"), (Syntax(), "skip", "")),
}
WRAPPERS: Mapping[str, Syntax] = {
    **_TRANSPARENT,
    **DROPPED,
    **{program: syntax for program, (syntax, _, _) in _LOCKING.items()},
    "timeout": Syntax("-k --kill-after -s --signal", 1),
}
#: Programs that give the command variables from somewhere else.
LOADERS = frozenset({
    "envdir", "s6-envdir", "dotenv", "dotenvx", "dotenv-run", "direnv", "env-cmd", "envchain", "honcho", "foreman",
    "doppler", "chamber", "aws-vault", "infisical", "with-contenv",
})  # fmt: skip
#: Programs that run the command in a way that a job cannot copy.
RUNNERS = frozenset({
    "ssh", "su", "docker", "docker-compose", "podman", "kubectl", "chroot", "systemd-run", "xargs", "xvfb-run", "solo",
    "keep-one-running", "run-one-constantly", "run-one-until-success", "run-one-until-failure", "cronitor", "runitor",
    "sentry-cli", "newrelic-admin", "ddtrace-run", "opentelemetry-instrument", "cpulimit", "softlimit",
})  # fmt: skip
#: Programs that may be given `manage.py`, but do not run it.
UTILITIES = frozenset({
    "[", "[[", "test", "which", "type", "hash", "echo", "printf", "sleep", "cat", "cp", "mv", "rm", "ln", "ls", "chmod",
    "chown", "touch", "grep", "pgrep", "pkill", "rsync", "tar", "git", "curl", "wget",
})  # fmt: skip
_BUILT_IN = frozenset({"cd", ".", "source", "export", "set", "workon", "if", "[", "[[", "{", "umask", "ulimit"})
_PROGRAMS = frozenset({*MANAGE, *SHELLS, *WRAPPERS, *LOADERS, *RUNNERS, *UTILITIES, *_BUILT_IN})
_USERS = frozenset({"root", "www-data", "www", "nobody", "apache", "nginx", "http", "ubuntu", "ec2-user", "deploy"})


def program_of(word: Word) -> str:
    return posixpath.basename(word.text)


def starts_with_user(command: str, accounts: Collection[str]) -> bool | None:
    """None if the line does not show it: `shop python manage.py` may as well start with a program named shop."""
    first, second, *_ = [*command.split(maxsplit=2), ""]
    if not (second and re.fullmatch(r"[A-Za-z_][\w.-]*", first)) or first in _PROGRAMS or PYTHON.fullmatch(first):
        return False
    # No program can run what is built into the shell.
    is_evident = second in _BUILT_IN or second.startswith("(") or f"/home/{first}/" in command
    return True if is_evident or first in _USERS or first in accounts else None


def has_user_column(commands: Iterable[str], accounts: Collection[str]) -> bool:
    """Whether some line of the file is seen to have a user, and none is seen to lack one."""
    return {starts_with_user(command, accounts) for command in commands} - {None} == {True}


class Lock(NamedTuple):
    #: The file, or for `run-one` the command.
    name: str
    #: What a job does about its own earlier run, to behave as under this lock.
    overlap: Overlap


class Wrapped(NamedTuple):
    """A program with its own arguments, and the command that it runs."""

    program: str
    options: Mapping[str, str]
    operands: Sequence[str]
    command: list[Word]

    def value(self, *names: str) -> str | None:
        return next((self.options[name] for name in names if name in self.options), None)

    @property
    def lock(self) -> Lock | None:
        if self.program == "chpst" and (file := self.value("-l", "-L")):
            return Lock(file, "queue" if "-l" in self.options else "skip")
        if self.program not in _LOCKING:
            return None
        _, overlap, opposite = _LOCKING[self.program]
        if self.value(*opposite.split()) is not None:
            overlap = "queue" if overlap == "skip" else "skip"
        if self.program == "flock" and self.value("-s", "--shared") is not None:
            overlap = "allow"
        name = self.value("-L", "--lockfile") or " ".join(self.operands or [word.text for word in self.command])
        return Lock(name, overlap)


def unwrap(words: Sequence[Word], syntax: Syntax | None = None) -> Wrapped:
    """Split the words as the first of them would. Not `getopt`, which must be told every option that there is."""
    program = program_of(words[0])
    syntax = syntax or WRAPPERS[program]
    options, rest = dict[str, str](), list(words[1:])
    while rest and (rest[0].text.startswith("-") or (rest[0].text == "run" and program in _TRANSPARENT)):
        for option, attached in _options(rest.pop(0).text):
            if option in syntax.valued.split():
                options[option] = attached or (rest.pop(0).text if rest else "")
                break
            options[option] = ""
    return Wrapped(program, options, [word.text for word in rest[: syntax.operands]], rest[syntax.operands :])


def _options(text: str) -> Iterator[tuple[str, str]]:
    """Each option in a word such as `-xw5`, with what would be its value."""
    if text.startswith("--"):
        option, _, value = text.partition("=")
        yield option, value
    elif text.startswith("-"):
        yield from ((f"-{letter}", text[at:]) for at, letter in enumerate(text[1:], 2))
