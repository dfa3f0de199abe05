"""Recognising a shell test that only asks whether the command is installed. A job can do without it."""

import posixpath
from collections.abc import Collection, Sequence

from .crontab_programs import program_of
from .shell import Step

_EXISTS = frozenset({"-e", "-f", "-x", "-r", "-d", "-s"})


def is_lookup(step: Step) -> bool:
    first, *rest = (word.text for word in step.words)
    return first in ("which", "type", "hash") or (first == "command" and rest[:1] in (["-v"], ["-V"]))


def asks_if_installed(steps: Sequence[Step], paths: Collection[str]) -> bool:
    """Whether the first step lets the others run if, and only if, some of `paths` or their directories exist."""
    guard, *rest = steps
    asked, wants_them = _asked(guard)
    if not (asked and rest and all(_is_among(path, paths) for path in asked)):
        return False
    follower = rest[0]
    runs_on_success = follower.after == "&&" or follower.keyword == "then"
    if not runs_on_success and follower.after != "||":
        return False
    stops = program_of(follower.words[0]) == "exit"
    return (wants_them == runs_on_success) != stops


def _asked(step: Step) -> tuple[list[str], bool]:
    """The paths that a step tests, and whether it succeeds when they exist."""
    words = [word.text for word in step.words[1:]]
    if is_lookup(step):
        return [word for word in words if not word.startswith("-")], True
    if program_of(step.words[0]) not in ("test", "[", "[["):
        return [], True
    words = [word for word in words if word not in ("]", "]]")]
    if len(words) == 3 and words[0] == "!" and words[1] in _EXISTS:
        return words[2:], False
    is_plain = len(words) % 3 == 2 and {*words[0::3]} <= _EXISTS and {*words[2::3]} <= {"-a"}
    return (words[1::3] if is_plain else []), True


def _is_among(path: str, paths: Collection[str]) -> bool:
    path = posixpath.normpath(path)
    return any(
        f"{other}/".startswith(f"{path}/") or other == posixpath.basename(path) or posixpath.basename(other) == path
        for other in map(posixpath.normpath, paths)
    )
