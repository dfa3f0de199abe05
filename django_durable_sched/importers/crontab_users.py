"""Whether the word after a line's times is a user, as in /etc/cron.d, or the start of its command."""

import re
from collections.abc import Collection, Iterable

from .crontab_command import MANAGE
from .crontab_programs import LOADERS, PYTHON, RUNNERS, SHELLS, UTILITIES, WRAPPERS

_USUAL = frozenset({"root", "www-data", "www", "nobody", "apache", "nginx", "http", "ubuntu", "ec2-user", "deploy"})
_BUILT_IN = frozenset({"cd", ".", "source", "export", "set", "workon", "if", "[", "[[", "{", "umask", "ulimit"})
_PROGRAMS = frozenset({*MANAGE, *SHELLS, *WRAPPERS, *LOADERS, *RUNNERS, *UTILITIES, *_BUILT_IN})


def starts_with_user(command: str, accounts: Collection[str]) -> bool | None:
    """None if the line does not show it: `shop python manage.py` may as well start with a program named shop."""
    first, second, *_ = [*command.split(maxsplit=2), ""]
    if not (second and re.fullmatch(r"[A-Za-z_][\w.-]*", first)) or first in _PROGRAMS or PYTHON.fullmatch(first):
        return False
    # No program can run what is built into the shell.
    is_evident = second in _BUILT_IN or second.startswith("(") or f"/home/{first}/" in command
    return True if is_evident or first in _USUAL or first in accounts else None


def has_user_column(commands: Iterable[str], accounts: Collection[str]) -> bool:
    """Whether some line of the file is seen to have a user, and none is seen to lack one."""
    return {starts_with_user(command, accounts) for command in commands} - {None} == {True}
