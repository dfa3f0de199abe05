import argparse
import getpass
import os
import sys
from typing import Any, NoReturn

from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import Error

from ... import db, jobs
from ...exceptions import SchedError
from ..cli import SUBCOMMANDS
from ..cli.output import Output, escape

_DJANGO_OPTIONS = {"verbosity", "settings", "pythonpath", "traceback", "no_color", "force_color"}


class Command(BaseCommand):
    help = "See and change jobs and events, and check the scheduler's health."
    # A probe runs this every few seconds, and a site's warnings would bury its one line.
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        subparsers = parser.add_subparsers(dest="subcommand", required=True, metavar="SUBCOMMAND")
        _refuse_in_one_line(parser)
        for name, subcommand in SUBCOMMANDS.items():
            subparser = subparsers.add_parser(name, help=subcommand.help, description=subcommand.help)
            subcommand().add_arguments(subparser)
            subparser.add_argument("--json", action="store_true", help="Print JSON, for scripts.")
            _refuse_in_one_line(subparser)
            _take_djangos_options(subparser, parser)

    def handle(self, *args: Any, **given: Any) -> None:
        out = Output(self.stdout, self.stderr, as_json=given["json"], quiet=not given["verbosity"])
        try:
            with jobs.acting_as(_os_user(), "cli"):
                SUBCOMMANDS[given["subcommand"]]().run(argparse.Namespace(**given), out)
            self.stdout.flush()
        except CommandError as error:
            raise CommandError(escape(error), returncode=error.returncode) from error
        except (SchedError, ImproperlyConfigured) as error:
            raise CommandError(escape(error)) from error
        except Error as error:
            raise CommandError(escape(db.explain(error))) from error
        except KeyboardInterrupt as error:
            raise CommandError("Interrupted.", returncode=130) from error
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Python flushes once more at exit, and must find no pipe.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)


def _os_user() -> str:
    try:
        return getpass.getuser()
    except (ImportError, KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}" if hasattr(os, "getuid") else ""


def _refuse_in_one_line(parser: CommandParser) -> None:
    def refuse(message: str) -> NoReturn:
        line = f"{escape(message).rstrip('.')}. See: {parser.prog.strip()} --help"
        if parser.called_from_command_line:
            parser.exit(2, f"CommandError: {line}\n")
        raise CommandError(line, returncode=2)

    parser.error = refuse  # type: ignore[method-assign]


def _take_djangos_options(subparser: CommandParser, parser: CommandParser) -> None:
    """Let `--settings` and the like follow the subcommand too, which is where people type them."""
    for action in parser._actions:
        if action.dest in _DJANGO_OPTIONS:
            kind: dict[str, Any] = {"action": "store_true"} if action.nargs == 0 else {"type": action.type}
            subparser.add_argument(*action.option_strings, default=argparse.SUPPRESS, help=argparse.SUPPRESS, **kind)
