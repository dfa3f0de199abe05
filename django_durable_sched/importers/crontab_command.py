"""Finding the management command in a crontab line, and what the line does besides."""

import posixpath
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from . import crontab_guards, shell
from .crontab_launcher import Call, assignments, environment_from, read_launcher
from .crontab_programs import MANAGE, PYTHON, UTILITIES, program_of
from .entry import Entry, LeaveOut
from .shell import Step, Word

#: Text without this runs no management command.
MENTION = re.compile(r"manage|django|\s-m\s|\$")
NOT_A_COMMAND = "It is not a management command."
_LIKE_MANAGE = re.compile(r"(?:\w+[-_])?manage(?:[-_]\w+)?(?:\.py|\.sh)?|django-cadmin")
# Modules that `python -m` runs and that are no manage.py, though a subcommand such as `check` has a name of Django's.
_TOOLS = frozenset({*sys.stdlib_module_names, "pip", "celery", "flask", "alembic", "poetry", "pipenv", "uv", "ruff"})
_LOGGERS = frozenset({"logger", "systemd-cat", "ts", "tee", "cat"})


@dataclass
class Reader:
    """Reads one line. Whatever it does besides its call is noted on `entry`, or pauses it."""

    entry: Entry
    variables: Mapping[str, str]
    #: The names of the site's management commands.
    commands: Collection[str]
    call: Call = field(default_factory=Call)

    def read(self, command: str, depth: int = 0) -> Call:
        steps = shell.parse(command, self.variables, depth)
        main = self._main_of(steps)
        if main.after.startswith("|") and main.after != "||":
            raise LeaveOut("It pipes input into the command, and a job has no input.")
        at = self._manage_at(main)
        self._read_neighbours(steps, main, at)
        _read_redirects(self.entry, main)
        if at is None:
            self._read_script(main, depth)
        else:
            self._read_call(main.words, at)
        return self.call

    def _main_of(self, steps: list[Step]) -> Step:
        found = [step for step in steps if self._manage_at(step) is not None or self._has_script(step)]
        if len(found) > 1:
            raise LeaveOut("It runs several management commands in order. Write one handler that calls them in turn.")
        if found:
            return found[0]
        for word, following in (pair for step in steps for pair in pairwise(step.words)):
            if re.fullmatch(r"\$\w+|\$\{\w+\}", word.text) and following.text in self.commands:
                raise LeaveOut(
                    f"It runs {word.text}, which the crontab does not set. If the file is an unrendered template, "
                    "import the one that is deployed."
                )
        raise LeaveOut(NOT_A_COMMAND)

    def _manage_at(self, step: Step) -> int | None:
        """Where the step has `manage.py`, or something that stands for it."""
        if program_of(step.words[0]) in UTILITIES or crontab_guards.is_lookup(step):
            return None
        modules = _modules(step.words)
        for index, (word, following) in enumerate(pairwise(step.words)):
            if word.is_assignment or (index and shell.gives_script(step.words[index - 1])):
                continue
            if index in modules:
                is_like_manage = word.text.partition(".")[0] not in _TOOLS
                is_manage = word.text == "django"
            else:
                is_like_manage = bool(_LIKE_MANAGE.fullmatch(program_of(word)))
                is_manage = program_of(word) in MANAGE
            if is_manage or (is_like_manage and following.text in self.commands):
                return index
        return None

    def _has_script(self, step: Step) -> bool:
        """Whether it gives a shell some text that mentions a management command."""
        modules = re.findall(r"\s-m\s+\S+\s+(?=(\w+))", step.script)
        return any(name in step.script for name in (*MANAGE, "-m django")) or any(m in self.commands for m in modules)

    def _read_call(self, words: list[Word], at: int) -> None:
        manage, is_module = words[at], at in _modules(words)
        read_launcher(self.entry, self.call, words[: at - is_module], runs_script=False)
        if is_module and manage.text != "django":
            self.entry.note(f"The module {manage.text!r} is taken for this site's manage.py.")
        elif not is_module and program_of(manage) not in MANAGE:
            self.entry.pause(f"It runs {manage.text!r}, which may do more than manage.py, or choose other settings.")
        elif program_of(manage) == "manage.py":
            self.call.directory = posixpath.normpath(
                posixpath.join(self.call.directory, posixpath.dirname(manage.text))
            )
        for word in words[at + 1 :]:
            if not word.is_fixed:
                raise _worked_out(word.text)
            self.call.arguments.append(word.text)

    def _read_script(self, step: Step, depth: int) -> None:
        *launcher, _, script = step.words
        read_launcher(self.entry, self.call, launcher, runs_script=True)
        self.read(script.text, depth + 1)
        # As in `sh -c "manage.py report '$(date)'"`, where the outer shell does not see the inner quotes.
        if not script.is_fixed and (
            argument := next((text for text in self.call.arguments if {*text} & {*"$`"}), None)
        ):
            raise _worked_out(argument)

    def _read_neighbours(self, steps: list[Step], main: Step, at: int | None) -> None:
        needed, is_before = _needed_paths(steps, main, at), True
        for index, step in enumerate(steps):
            if step is main:
                is_before = False
            elif not (is_before and crontab_guards.asks_if_installed(steps[index : index + 2], needed)):
                _read_neighbour(self.entry, self.call, step)


def _modules(words: Sequence[Word]) -> set[int]:
    """The places of the words that follow `python -m`."""
    python = next((at for at, word in enumerate(words) if PYTHON.fullmatch(program_of(word))), len(words))
    pairs = enumerate(pairwise(words), 1)
    return {at for at, (option, word) in pairs if option.text == "-m" and (at > python or word.text == "django")}


def _needed_paths(steps: list[Step], main: Step, at: int | None) -> set[str]:
    """The programs and directories without which the command could not start."""
    programs = main.script.split() if at is None else [word.text for word in main.words[: at + 1]]
    needed = {text for text in programs if (name := posixpath.basename(text)) in MANAGE or PYTHON.fullmatch(name)}
    needed |= {step.words[-1].text for step in steps if _activates(step)}
    directory = next((step.words[-1].text for step in steps if program_of(step.words[0]) == "cd"), "")
    return needed | {posixpath.join(directory, path) for path in (*needed, "")}


def _activates(step: Step) -> bool:
    """Whether the step only puts a virtual environment on the path."""
    return bool(re.fullmatch(r"(\.|source) .*(/activate|/virtualenvwrapper\.sh)|workon .*", str(step)))


def _worked_out(argument: str) -> LeaveOut:
    return LeaveOut(f"The shell works out {argument!r} at each run. Write a handler that does the same.")


def _read_neighbour(entry: Entry, call: Call, step: Step) -> None:
    program, rest = program_of(step.words[0]), step.words[1:]
    if program == "cd":
        call.directory = posixpath.join(call.directory, rest[-1].text if rest else "~")
    elif all(word.is_assignment for word in (rest if program == "export" else step.words)):
        call.environment |= assignments(step.words)
    elif _activates(step):
        return
    elif program in (".", "source"):
        entry.pause(environment_from(str(step)))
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
