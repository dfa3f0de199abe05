"""A management command as a handler."""

import io
from collections.abc import Callable
from typing import Any

from django.core.management import CommandError, call_command, get_commands

from .. import validate
from ..exceptions import InvalidInput, SchedError
from ..outbox import Abort, Event, RetryLater

TAIL_CHARACTERS = 4000


class CommandFailed(SchedError):
    """A command raised an error, or exited with a status other than 0."""


def command(name: str, /, *args: Any, **options: Any) -> Callable[[Event], None]:
    """Run a command with these arguments, as `call_command` takes them. The event's payload is never passed on."""
    name, known = validate.name(name, "name"), get_commands()
    if name not in known:
        raise InvalidInput(
            f"command {name!r} is unknown.{validate.suggestion(name, known)} "
            "Give its name alone, and each argument after it.",
            field="name",
        )

    def run_command(event: Event) -> None:
        event._once("output", lambda: _run(name, args, options))

    return run_command


def _run(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> str:
    # Handed to the command, because `sys.stdout` belongs to every thread of the worker.
    tail = _Tail()
    try:
        call_command(name, *args, **{"stdout": tail, "stderr": tail, **options})
    except (Abort, RetryLater):
        raise
    except SystemExit as error:
        if error.code not in (0, None):
            raise _failure(f"{name} exited with {error.code!r}", tail) from error
    except Exception as error:
        kind = "" if isinstance(error, CommandError) else f"{type(error).__name__}: "
        raise _failure(f"{name} failed: {kind}{error}", tail) from error
    return tail.text


def _failure(what: str, tail: "_Tail") -> CommandFailed:
    return CommandFailed(f"{what}\nIts output ended with:\n{tail.text}" if tail.text else what)


class _Tail(io.TextIOBase):
    """A stream that keeps only the end of what is written to it."""

    encoding = "utf-8"
    text = ""

    def writable(self) -> bool:
        return True

    def write(self, text: str, /) -> int:
        self.text = (self.text + validate.UNSTORABLE.sub("\ufffd", text[-TAIL_CHARACTERS:]))[-TAIL_CHARACTERS:]
        return len(text)
