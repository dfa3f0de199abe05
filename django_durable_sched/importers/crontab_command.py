"""Finding the management command in a crontab line, and what the line does besides."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from . import shell
from .entry import Entry, LeaveOut
from .shell import Step, Word

_PYTHON = re.compile(r"(?:python|pypy)[0-9.]*|\$\{?\w*PY\w*\}?")
_MANAGE = frozenset({"manage.py", "django-admin", "django-admin.py"})
_SHELLS = frozenset({"sh", "bash", "dash", "zsh"})
_LOGGERS = frozenset({"logger", "systemd-cat", "ts", "tee", "cat"})
# These change how a process is started, not what it does. Each maps to its options that take a value.
_WRAPPERS: Mapping[str, Sequence[str]] = {
    **dict.fromkeys(("exec", "nohup", "time", "chronic", "cronic", "env", "pipenv"), ()),
    **dict.fromkeys(("poetry", "uv", "pdm"), ("--project", "--directory", "-C", "-P", "-p", "--python")),
    "nice": ("-n",),
    "ionice": ("-c", "-n"),
    "sudo": ("-u", "-g"),
    "flock": ("-w", "--wait", "--timeout", "-E"),
    "timeout": ("-k", "--kill-after", "-s", "--signal"),
}
_OTHER_PROGRAMS = "cd source export set workon test if sleep echo cat cp ssh docker docker-compose podman kubectl su"
_PROGRAMS = frozenset({*_MANAGE, *_SHELLS, *_WRAPPERS, *_OTHER_PROGRAMS.split()})
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
NOT_A_COMMAND = "It is not a management command."


@dataclass
class Call:
    """A management command, with what a job can keep of its directory, variables and wrappers."""

    arguments: list[str] = field(default_factory=list)
    directory: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    overlap: str = "allow"
    timeout: float | None = None


def is_user(word: str) -> bool:
    """Whether the first word after the times looks like a user, and not a program."""
    return bool(re.fullmatch(r"[A-Za-z_][\w.-]*", word)) and word not in _PROGRAMS and not _PYTHON.fullmatch(word)


def read(entry: Entry, command: str, variables: Mapping[str, str]) -> Call:
    """The call that a command makes. Whatever else it does is noted on `entry`, or pauses it."""
    call = Call()
    try:
        _read_steps(entry, call, shell.parse(command, variables), variables)
    except RecursionError:
        raise LeaveOut("It starts a shell that starts itself.") from None
    return call


def _read_steps(entry: Entry, call: Call, steps: list[Step], variables: Mapping[str, str]) -> None:
    found = [step for step in steps if _manage_at(step) is not None or _script(step)]
    if not found:
        raise LeaveOut(NOT_A_COMMAND)
    if len(found) > 1:
        raise LeaveOut("It runs several management commands in order. Write one handler that calls them in turn.")
    main = found[0]
    if main.after.startswith("|") and main.after != "||":
        raise LeaveOut("It pipes input into the command, and a job has no input.")
    for step in steps:
        if step is not main:
            _read_neighbour(entry, call, step)
    _read_redirects(entry, main)
    at = _manage_at(main)
    if at is None:
        _read_script(entry, call, main, variables)
        return
    _read_launcher(entry, call, main.words[:at], runs_script=False)
    if _program(main.words[at]) == "manage.py":
        call.directory = posixpath.normpath(posixpath.join(call.directory, posixpath.dirname(main.words[at].text)))
    for word in main.words[at + 1 :]:
        if not word.is_fixed:
            raise _worked_out(word.text)
        call.arguments.append(word.text)


def _read_script(entry: Entry, call: Call, step: Step, variables: Mapping[str, str]) -> None:
    *launcher, _, script = step.words
    _read_launcher(entry, call, launcher, runs_script=True)
    _read_steps(entry, call, shell.parse(script.text, variables), variables)
    # As in `sh -c "manage.py report '$(date)'"`, where the outer shell does not see the inner quotes.
    if not script.is_fixed and (argument := next((text for text in call.arguments if {*text} & {*"$`"}), None)):
        raise _worked_out(argument)


def _worked_out(argument: str) -> LeaveOut:
    return LeaveOut(f"The shell works out {argument!r} at each run. Write a handler that does the same.")


def _program(word: Word) -> str:
    return posixpath.basename(word.text)


def _manage_at(step: Step) -> int | None:
    for index, word in enumerate(step.words[:-1]):
        is_module = word.text == "django" and index > 0 and step.words[index - 1].text == "-m"
        if is_module or (_program(word) in _MANAGE and not word.is_assignment and not _is_script(step, index)):
            return index
    return None


def _is_script(step: Step, index: int) -> bool:
    return index > 0 and bool(re.fullmatch(r"-[a-z]*c", step.words[index - 1].text))


def _script(step: Step) -> str:
    """The text that `sh -c` or the like is given, if it mentions a management command."""
    if len(step.words) < 3 or not _is_script(step, len(step.words) - 1):
        return ""
    text = step.words[-1].text
    return text if any(name in text for name in (*_MANAGE, "-m django")) else ""


def _read_neighbour(entry: Entry, call: Call, step: Step) -> None:
    program, rest = _program(step.words[0]), step.words[1:]
    if program == "cd":
        call.directory = posixpath.join(call.directory, rest[-1].text if rest else "~")
    elif all(word.is_assignment for word in (rest if program == "export" else step.words)):
        call.environment |= _assignments(step.words)
    elif program in (".", "source", "workon"):
        if not str(step).endswith("/activate") and program != "workon":
            entry.note(f"{str(step)!r} is not run. Give the scheduler the environment that it sets.")
    elif step.after in ("|", "|&") and program in _LOGGERS:
        _read_redirects(entry, step)
        entry.note(f"Its output is kept with each run, and no longer piped to {program}.")
    elif program not in ("true", ":", "set", "exit", "deactivate"):
        entry.pause(f"The line also runs {str(step)!r}, and the job will not.")


def _read_redirects(entry: Entry, step: Step) -> None:
    for operator, target in step.redirects:
        if target == "/dev/null" or (operator.endswith("&") and re.fullmatch(r"[0-9-]", target)):
            continue
        if "<" in operator:
            raise LeaveOut("It reads standard input, and a job has no input.")
        is_log = ">>" in operator or operator[0] == "2" or re.search(r"\blogs?\b|\.out$|^/(dev|proc)/", target)
        if is_log:
            entry.note(f"Its output is kept with each run, and no longer written to {target!r}.")
        else:
            entry.pause(f"It writes its output to {target!r}, and the job will not.")


def _read_launcher(entry: Entry, call: Call, words: list[Word], *, runs_script: bool) -> None:
    """Read the words before `manage.py`: variables, wrappers and the interpreter."""
    while words:
        program = _program(words[0])
        if words[0].is_assignment:
            call.environment |= _assignments(words[:1])
            words = words[1:]
        elif program in _WRAPPERS:
            words = _read_wrapper(entry, call, program, words[1:])
        elif _PYTHON.fullmatch(program) or (runs_script and program in _SHELLS):
            return
        elif program == "echo":
            raise LeaveOut(NOT_A_COMMAND)
        elif runs_script or program.startswith("docker") or any(_PYTHON.fullmatch(_program(word)) for word in words):
            entry.pause(f"It runs through {' '.join(word.text for word in words)!r}, and the job will not.")
            return
        else:
            raise LeaveOut(f"It runs {words[0].text!r}, which is not Python or a management command.")


def _read_wrapper(entry: Entry, call: Call, program: str, words: list[Word]) -> list[Word]:
    """Return the words that follow the wrapper's own."""
    options = []
    while words and (words[0].text.startswith("-") or words[0].text == "run"):
        options.append(words[0].text)
        words = words[2 if words[0].text in _WRAPPERS[program] else 1 :]
    if program == "flock":
        gives_up = any(re.fullmatch(r"-[a-z]*[nw].*|--(nb|nonblock|wait|timeout).*", option) for option in options)
        call.overlap = "skip" if gives_up else "queue"
        entry.note(f"flock becomes overlap={call.overlap!r}, which holds back this job's own runs only.")
    elif program == "timeout" and words:
        if not (limit := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)([smhd]?)", words[0].text)):
            raise LeaveOut(f"Its timeout, {words[0].text!r}, is not a duration.")
        call.timeout = float(limit[1]) * _SECONDS[limit[2]] or None
    elif program in ("nice", "ionice", "sudo"):
        entry.note(f"{program} is dropped: the job runs as the scheduler does.")
    return words[1:] if program in ("flock", "timeout") else words


def _assignments(words: Sequence[Word]) -> dict[str, str]:
    return {word.text.partition("=")[0]: word.text.partition("=")[2] for word in words if word.is_assignment}
