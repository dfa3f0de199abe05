"""`sched purge`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from django.core.management.base import CommandError

from ... import db, notifications
from ..._core import conf, tenant_names
from ...models import ParkedNotification
from ...tenants import purging
from .base import Subcommand
from .output import Output, counted

_ERASED = {
    "jobs": "job",
    "events": "event",
    "keys": "key",
    "notifications": "notification",
    "statistics": "statistic",
    "pauses": "pause",
}
#: For each count of what could not be erased: its noun, and the cause other than a foreign key of the site's.
_KEPT = {
    "kept_jobs": ("job", "the code declares it"),
    "kept_events": ("event", "it still runs"),
    "kept_notifications": ("notification", "a transaction holds it"),
}


class Purge(Subcommand):
    help = "Erase all that is stored of a tenant, or one recipient's notifications."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("tenant", nargs="?", metavar="TENANT")
        add("--recipient", metavar="ADDRESS", help="In place of a tenant. Such as auth.user:4.")
        add("--yes", "--noinput", "--no-input", action="store_true", help="Do not ask first.")

    def run(self, options: Namespace, out: Output) -> None:
        if (options.tenant is None) == (options.recipient is None):
            raise CommandError("Give either a tenant, or --recipient.", returncode=2)
        if options.recipient is not None:
            name, erase = notifications.address(options.recipient), _recipient
            whose, what = f"recipient {name!r}", "notification"
        elif (name := tenant_names.checked(options.tenant)).strip():
            erase, whose, what = _tenant, f"tenant {name!r}", "job, event, key and notification"
        else:
            raise CommandError("The tenant is empty, which would erase the site's own work. Name one.", returncode=2)
        if not options.yes:
            _confirm(f"This erases every {what} of {whose}, and cannot be undone.", out)
        counts = erase(name, out)
        out.json(counts)
        out.line(f"Erased {_in_words(counts)} of {whose}.")
        if kept := [
            f"Kept {counted(counts[key], noun)}: one stays if a row of yours refers to it, or {why}."
            for key, (noun, why) in _KEPT.items()
            if counts.get(key)
        ]:
            raise CommandError(f"{' '.join(kept)} Remove the cause, and purge again.")


def _confirm(warning: str, out: Output) -> None:
    out.warn(f"{warning} Type 'yes' to go on:")  # not input(), whose prompt would spoil the JSON on stdout
    if sys.stdin.readline().strip().lower() != "yes":
        raise CommandError("Nothing was erased. Answer 'yes', or give --yes.")


def _tenant(name: str, out: Output) -> dict[str, int]:
    try:
        with out.meter() as show:
            for counts in purging(name):
                show(f"Erased so far: {_in_words(counts)}", False)
    except KeyboardInterrupt:
        raise CommandError("Interrupted. The tenant stays paused: purge again to finish.", returncode=130) from None
    return counts


def _recipient(name: str, out: Output) -> dict[str, int]:
    erased = notifications.purge(name)
    kept = db.objects(ParkedNotification).filter(recipient=name, app__in=conf.get().apps)
    return {"notifications": erased, "kept_notifications": kept.count()}


def _in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(counted(counts[key], noun) for key, noun in _ERASED.items() if counts.get(key)) or "nothing"
