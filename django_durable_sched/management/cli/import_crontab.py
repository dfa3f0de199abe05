"""`sched import-crontab`."""

import argparse
import os
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

from django.core.management import get_commands

from ... import db
from ..._core import validate
from ...exceptions import InvalidSchedule
from ...importers import crontab, reconcile
from ...schedules import read_zone
from . import files, importing
from .base import Subcommand
from .output import Output

ETC = Path("/etc")


class ImportCrontab(Subcommand):
    help = "Turn a crontab's manage.py lines into jobs."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("file", help="The crontab, or - for standard input.")
        importing.add_arguments(parser)
        parser.add_argument("--timezone", help="The zone of lines under no CRON_TZ. By default, this machine's.")
        parser.add_argument(
            "--user-column",
            action=argparse.BooleanOptionalAction,
            help="Whether a user follows the times, as in /etc/cron.d. By default, as the file shows it.",
        )

    def run(self, options: argparse.Namespace, out: Output) -> None:
        text = files.read_text(options.file)
        zone = machine_zone() if options.timezone is None else read_zone(options.timezone).key
        prefix = validate.name(options.prefix, "--prefix", blank=True)
        has_users = _is_system_crontab(options.file) if options.user_column is None else options.user_column
        with db.atomic() if options.apply else nullcontext():
            existing = reconcile.schedules_by_name(prefix + crontab.TOPIC_PREFIX)
            context = crontab.CrontabContext(zone, get_commands(), os.environ, has_users, prefix, existing, _accounts())
            entries = crontab.translate(text, context)
            reconcile.compare(entries, replacing=options.replace)
            if options.apply:
                reconcile.write(entries)
        notes = _zone_notes(text, zone, is_given=options.timezone is not None)
        if options.apply and any(entry.specs for entry in entries):
            notes.append(
                "Take the imported lines out of the crontab before the scheduler starts, or both will run them."
            )
        importing.report(out, entries, applied=options.apply, notes=notes, imports=[])


def machine_zone() -> str | None:
    """The zone that cron runs in here. `TZ` and the `time` module cannot say: Django has set them to TIME_ZONE."""
    localtime = ETC / "localtime"
    with suppress(OSError, InvalidSchedule):
        return read_zone(os.readlink(localtime).rpartition("zoneinfo/")[2].removeprefix("posix/")).key
    with suppress(OSError, ValueError):
        return read_zone((ETC / "timezone").read_text(encoding="ascii")).key
    return "UTC" if os.name == "posix" and not localtime.exists() else None


def _is_system_crontab(file: str) -> bool | None:
    """True for a file that has a user column because of where it is. Of any other, the place says nothing."""
    path = Path(file).absolute()
    return True if path == Path("/etc/crontab") or path.parent.name == "cron.d" else None


def _accounts() -> set[str]:
    if sys.platform == "win32":
        return set()
    import pwd

    return {account.pw_name for account in pwd.getpwall()}


def _zone_notes(text: str, zone: str | None, *, is_given: bool) -> list[str]:
    whose = "" if is_given else ", this machine's zone. If cron runs in another, name it with --timezone"
    notes = [f"Lines under no CRON_TZ run in {zone}{whose}."] if zone else []
    if any(line.lstrip().startswith("CRON_TZ") for line in text.split("\n")):
        notes.append("CRON_TZ is obeyed, as cronie does. Debian's cron ignores it: if that ran this file, remove it.")
    return notes
