"""From a crontab's text to jobs. No database, no clock and no files."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import NamedTuple

from .._core import validate
from ..exceptions import InvalidInput
from ..jobs import Spec
from ..schedules import Schedule
from . import crontab_command, crontab_locks, crontab_times, shell
from .crontab_launcher import Call
from .crontab_programs import has_user_column, starts_with_user
from .crontab_templates import placeholder_in
from .entry import Entry, LeaveOut

_VARIABLE = re.compile(r"""(['"]?)(?P<name>[^\s='"]+)\1\s*=\s*(?P<value>.*)""")
# cronie lets a line start with "-" to keep it out of the system's log.
_JOB = re.compile(r"-?(?P<times>@\S+|[0-9*~]\S*(?:\s+\S+){4})\s+(?P<command>.+)")
_ZONE_AND_JOB = re.compile(r"(?:CRON_)?TZ\s*=\s*\S+\s+[0-9*@]")
_COMMENTED = re.compile(r"""(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*[ \t]#""")
# Variables that are for cron itself, or that only find and set up the interpreter.
_HARMLESS = re.compile(
    r"SHELL|PATH|HOME|USER|LOGNAME|MAIL(TO|FROM)|CRON_TZ|RANDOM_DELAY|CONTENT_\w+|PYTHON\w*|LANG|LC_\w+"
)
_SETTINGS = "DJANGO_SETTINGS_MODULE"
_SECOND = ".weekdays"
TOPIC_PREFIX = "crontab."


@dataclass(frozen=True)
class CrontabContext:
    """`zone` is for lines under no `CRON_TZ`. `has_users`: whether there is a user column, or None to guess."""

    zone: str | None
    commands: Collection[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    has_users: bool | None = None
    prefix: str = ""
    #: The schedules of the jobs that exist, by name.
    existing: Mapping[str, Schedule | None] = field(default_factory=dict)
    #: This machine's users.
    accounts: Collection[str] = ()


class _Line(NamedTuple):
    """A line that should be a job. `times` and `command` are empty if it does not have that shape."""

    number: int
    text: str
    times: str
    command: str
    #: The variables that the crontab sets above this line.
    variables: Mapping[str, str]


def translate(text: str, context: CrontabContext) -> list[Entry]:
    """One entry for each line that is not blank, a comment or a variable."""
    lines = list(_lines(text))
    entries = [Entry(f"line {line.number}: {line.text}") for line in lines]
    users_shown = has_user_column((line.command for line in lines if line.command), context.accounts)
    topics, projects, locks = (defaultdict[str, list[Entry]](list) for _ in range(3))
    seen = set()
    for line, entry in zip(lines, entries, strict=True):
        if call := _read(entry, line, context, users_shown):
            if (runs := (entry.topic, *(spec.schedule for spec in entry.specs))) in seen:
                entry.leave_out("It repeats an earlier line, and the command would run twice at once.")
                continue
            seen.add(runs)
            topics[entry.topic].append(entry)
            if call.directory.startswith("/"):
                projects[call.directory].append(entry)
        # A line that is left out stays in the crontab, and goes on taking its locks.
        with suppress(LeaveOut):
            for lock in set(crontab_locks.taken_by(_cut_at_percent(line.command)[0], line.variables)):
                locks[lock].append(entry)
    crontab_locks.pause_sharers(locks)
    for members in topics.values():
        _name(members, context)
    if len(projects) > 1:
        for directory, members in projects.items():
            for entry in members:
                entry.note(f"The file runs several projects. Remove this line unless {directory!r} is this one.")
    return entries


def _lines(text: str) -> Iterator[_Line]:
    variables: dict[str, str] = {}
    # Not splitlines(), which also breaks at characters that may stand in an argument.
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        line = raw.strip().lstrip("\ufeff")
        if not line or line.startswith("#"):
            continue
        if not _ZONE_AND_JOB.match(line) and (variable := _VARIABLE.fullmatch(line)):
            quoted = re.fullmatch(r"""(['"])(.*)\1""", variable["value"])
            variables = variables | {variable["name"]: quoted[2] if quoted else variable["value"]}
        else:
            job = _JOB.fullmatch(line)
            yield _Line(number, line, job["times"] if job else "", job["command"] if job else "", variables)


def _read(entry: Entry, line: _Line, context: CrontabContext, users_shown: bool) -> Call | None:
    """Give the entry its jobs and return their call, or leave it out."""
    if len(line.text) > shell.MAX_LENGTH:
        entry.leave_out(f"It has over {shell.MAX_LENGTH:,} characters.")
        return None
    used = dict(shell.used_variables(f"$CRON_TZ {line.text}", line.variables)).values()
    placeholder = placeholder_in(" ".join([*used, line.text])[-shell.MAX_LENGTH :])
    try:
        call = _fill(entry, line, context, users_shown)
    except (LeaveOut, InvalidInput) as reason:
        entry.leave_out(reason)
        call = None
    if placeholder and call and placeholder.is_quoted:
        entry.pause(f"It would run with {placeholder.text!r}, which looks like an unrendered template.")
    elif placeholder:
        entry.leave_out(f"It is an unrendered template: it has {placeholder.text!r}. Import the file that is deployed.")
        return None
    return call


def _fill(entry: Entry, line: _Line, context: CrontabContext, users_shown: bool) -> Call:
    if _ZONE_AND_JOB.match(validate.storable(line.text, "The line")):
        raise LeaveOut("Cron reads all of it as a variable. Put CRON_TZ on a line of its own, above the job.")
    if not line.command:
        raise LeaveOut("It is not a crontab line: five time fields or a nickname, and then a command.")
    if not (zone := line.variables.get("CRON_TZ") or context.zone):
        raise LeaveOut("Its time zone is not known. Name it with --timezone.")
    schedules = crontab_times.schedules(line.times, zone)
    call = _call(entry, _without_user(entry, line.command, context, users_shown), line.variables, context)
    _check_environment(entry, call, line.variables, context)
    if crontab_times.ends_on_sunday(line.times):
        entry.note("Its weekday range runs up to Sunday. Some crons refuse such a range, or never run it.")
    if len(schedules) > 1:
        entry.note("Cron runs it when either day field matches, so it becomes two jobs that share no day.")

    entry.topic, entry.registration = _handler(call)
    for schedule in schedules:
        entry.add(Spec(entry.topic, schedule, entry.topic, overlap=call.overlap, jitter=_jitter(line.variables)))
    return call


def _name(entries: list[Entry], context: CrontabContext) -> None:
    """Name the jobs of the lines that run one command. A line reuses the name of the job that has its times."""
    stem = context.prefix + entries[0].topic
    names = [stem, *(f"{stem}.{number}" for number in range(2, len(entries) + len(context.existing) + 1))]
    for entry in entries:
        own = [spec.schedule for spec in entry.specs]
        for name in filter(context.existing.__contains__, names):
            if [context.existing[job] for job in (name, name + _SECOND) if job in context.existing] == own:
                entry.name = name
                names.remove(name)
                break
    for entry in entries:
        entry.name = entry.name or names.pop(0)
        pair = [entry.name, entry.name + _SECOND]
        entry.specs = [replace(spec, name=name) for spec, name in zip(entry.specs, pair, strict=False)]
        entry.obsolete = pair[len(entry.specs) :]


def _without_user(entry: Entry, command: str, context: CrontabContext, users_shown: bool) -> str:
    first, *rest = command.split(maxsplit=1)
    is_user = context.has_users
    if is_user is None:
        is_user = starts_with_user(command, context.accounts)
    if is_user is None and not users_shown:
        entry.pause(f"{first!r} may be a user or a program. If it is a user, import with --user-column.")
    elif rest and is_user is not False:
        entry.note(f"{first!r} is read as the user column. The job runs as the scheduler's user.")
        return rest[0]
    return command


def _call(entry: Entry, command: str, variables: Mapping[str, str], context: CrontabContext) -> Call:
    if not crontab_command.MENTION.search(command):
        raise LeaveOut(crontab_command.NOT_A_COMMAND)
    command, *lines_of_input = _cut_at_percent(command)
    if lines_of_input and not _COMMENTED.match(command):
        raise LeaveOut(r"Cron ends the command at % and makes the rest its input. For a percent sign, write \%.")
    call = crontab_command.Reader(entry, variables, context.commands).read(command)
    _take_settings(call)
    name = call.arguments[0] if call.arguments else ""
    if not name.replace("-", "_").isidentifier() or name.startswith("-"):
        raise LeaveOut(crontab_command.NOT_A_COMMAND)
    if name == "runscheduler":
        raise LeaveOut("It runs the scheduler itself.")
    if name not in context.commands:
        raise LeaveOut(f"This site has no command {name!r}.{validate.suggestion(name, context.commands)}")
    return call


def _cut_at_percent(command: str) -> list[str]:
    """Cron ends the command at the first % that has no backslash."""
    return re.sub(r"\\.|%", lambda found: {"%": "\0", r"\%": "%"}.get(found[0], found[0]), command).split("\0")


def _take_settings(call: Call) -> None:
    """`--settings` chooses a process's settings. A job runs in a process that has chosen already."""
    for index, argument in enumerate(call.arguments):
        option, equals, value = argument.partition("=")
        if option == "--settings":
            end = index + (1 if equals else 2)
            call.environment[_SETTINGS] = value or "".join(call.arguments[index + 1 : end])
            del call.arguments[index:end]
            return


def _check_environment(entry: Entry, call: Call, variables: Mapping[str, str], context: CrontabContext) -> None:
    # Only names are reported: the values are often secrets.
    unset = []
    for name, value in {**variables, **call.environment}.items():
        if name == "TZ":
            entry.note("TZ does not move a line's times, in cron or here. Only CRON_TZ and --timezone do.")
        elif _HARMLESS.fullmatch(name) or context.environment.get(name) == value:
            continue
        elif name == _SETTINGS:
            entry.pause(f"It runs with the settings {value!r}, and the job would run with this site's.")
        elif name in call.environment:
            entry.pause(f"The line sets {name}, and the job will not.")
        else:
            unset.append(name)
    if unset:
        entry.note(f"If the command reads {' or '.join(unset)}, set that in the scheduler's environment.")
    if variables.get("MAILTO"):
        entry.note("Its output is kept with each run, and no longer mailed.")


def _handler(call: Call) -> tuple[str, str]:
    """A topic that this call alone has, whatever file it is in, and the code that registers it."""
    name, *arguments = call.arguments
    topic = TOPIC_PREFIX + name
    if arguments or call.timeout:
        words = re.findall(r"[a-z0-9]+", " ".join(arguments).lower())
        digest = sha256(json.dumps([arguments, call.timeout]).encode()).hexdigest()[:6]
        topic += "." + f"{'-'.join(words)[:30]}-{digest}".replace("--", "-").lstrip("-")
    # Cron gives each run a process, and never runs a command again because it failed.
    options = "max_attempts=1, own_process=True" + (f", timeout={call.timeout:.12g}" if call.timeout else "")
    command = ", ".join(map(_literal, call.arguments))
    return topic, f"outbox.handler({_literal(topic)}, {options})(targets.command({command}))"


def _literal(text: str) -> str:
    """A Python string in ASCII, so that it survives any terminal and any file's encoding."""
    quoted = ascii(text)
    return quoted if '"' in text or "'" in text else f'"{quoted[1:-1]}"'


def _jitter(variables: Mapping[str, str]) -> int | None:
    """cronie's RANDOM_DELAY is in minutes, and is ignored if it is over a day."""
    minutes = variables.get("RANDOM_DELAY", "")
    return int(minutes) * 60 if re.fullmatch(r"[0-9]{1,4}", minutes) and 0 < int(minutes) <= 1440 else None
