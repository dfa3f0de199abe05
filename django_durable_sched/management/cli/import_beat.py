"""`sched import-beat`."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, connections, router, transaction

from ... import db
from ..._core import extras, validate
from ...exceptions import InvalidInput
from ...importers import beat_tables, reconcile
from ...importers.beat_task import BeatTask
from ...importers.entry import Entry, Verdict
from ...targets.celery_app import import_tasks
from . import importing
from .base import Subcommand
from .output import Output, counted


class ImportBeat(Subcommand):
    help = "Turn django-celery-beat's rows and a Celery app's beat_schedule into jobs."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        importing.add_arguments(parser)
        parser.add_argument("--disable-source", action="store_true", help="Switch the imported rows off in beat.")
        parser.add_argument("--celery-app", "-A", help="As for `celery -A`. By default, the app that the site loads.")
        parser.add_argument("--database", help="The alias that holds beat's tables.")

    def run(self, options: argparse.Namespace, out: Output) -> None:
        app, alias = _celery_app(options.celery_app), _alias(options.database)
        source = connections[alias]
        with _writing(alias) if options.apply else nullcontext():
            rows = beat_tables.read(source)
            tasks, entries = _translate(rows or [], app, validate.name(options.prefix, "--prefix", blank=True))
            reconcile.compare(entries, replacing=options.replace)
            doubled = [
                task
                for task, entry in zip(tasks, entries, strict=True)
                if task.enabled and entry.outcome is not Verdict.LEFT_OUT
            ]
            if options.apply:
                reconcile.write(entries)
                if options.disable_source:
                    beat_tables.disable(source, [task.row_id for task in doubled if task.row_id is not None])
        notes = [*_source_notes(rows, alias, app), *_beat_notes(doubled, options)]
        importing.report(out, entries, applied=options.apply, notes=notes, imports=[_import_line(app)])


def _celery_app(path: str | None) -> Any:
    """The app, loaded as beat loads it, or None if the site has none."""
    celery = extras.require("celery", "celery")
    if path:
        try:
            app = extras.require("celery.app.utils", "celery").find_app(path)
            if not isinstance(app, celery.Celery):
                raise TypeError("it is not a Celery app")
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise InvalidInput(
                f"{path!r} cannot be loaded: {error}. Give --celery-app what you give to `celery -A`."
            ) from error
    elif (app := celery.current_app._get_current_object()).main == "default":
        return None  # Celery's stand-in, for a process that has made no app.
    # Tasks modules and signal receivers add entries too.
    import_tasks(app)
    app.finalize()
    return app


def _alias(given: str | None) -> str:
    if given is not None:
        return validate.choice(given, "--database", list(connections))
    if apps.is_installed("django_celery_beat"):
        return router.db_for_write(apps.get_app_config("django_celery_beat").get_model("PeriodicTask"))
    return DEFAULT_DB_ALIAS


@contextmanager
def _writing(source_alias: str) -> Iterator[None]:
    # Two databases cannot commit as one. The jobs go first: a crash in between leaves beat's rows on, which a second
    # run puts right. The other order would leave the work switched off in beat, and then import it paused.
    with nullcontext() if source_alias == db.alias() else transaction.atomic(source_alias), db.atomic():
        yield


def _translate(rows: list[BeatTask], app: Any, prefix: str) -> tuple[list[BeatTask], list[Entry]]:
    # These import Celery, which is an extra.
    from ...importers import beat, beat_config

    if app is None:
        return rows, beat.translate(rows, beat.BeatContext(db.now(), prefix))
    tasks = beat_config.merged(rows, app.conf.beat_schedule or {})
    zone, deadline = getattr(app.timezone, "key", str(app.timezone)), app.conf.get("beat_cron_starting_deadline")
    return tasks, beat.translate(tasks, beat.BeatContext(db.now(), prefix, zone, deadline, app.conf.task_serializer))


def _source_notes(rows: list[BeatTask] | None, alias: str, app: Any) -> Iterator[str]:
    if rows is None:
        yield f"Database {alias!r} has no django-celery-beat tables. If another has them, name it with --database."
    else:
        yield f"Read {counted(len(rows), 'row')} of django-celery-beat from database {alias!r}."
    if app is None:
        yield "No Celery app was found, so no beat_schedule was read. Name the app with --celery-app."
    else:
        yield f"Read {len(app.conf.beat_schedule or {}):,} from the beat_schedule of Celery app {app.main!r}."


def _beat_notes(doubled: Sequence[BeatTask], options: argparse.Namespace) -> Iterator[str]:
    rows = sum(task.row_id is not None for task in doubled)
    if rows and options.disable_source:
        yield f"{'Switched' if options.apply else 'Would switch'} off {counted(rows, 'row')} in beat."
    elif rows and options.apply:
        yield f"Beat still has {counted(rows, 'imported row')} switched on. Keep it stopped, or use --disable-source."
    if len(doubled) > rows and options.apply:
        yield "Beat would still run the entries of beat_schedule. Keep it stopped, or remove them."


def _import_line(app: Any) -> str:
    """Where the site keeps its app, which is by custom in a module named celery."""
    places = [
        ("celery" not in module_name, len(module_name), name != "app", module_name, name)
        for module_name, module in list(sys.modules.items())
        if app is not None and module_name.partition(".")[0] not in ("celery", "__main__")
        for name, value in list(getattr(module, "__dict__", {}).items())
        if value is app
    ]
    if not places:
        return "from mysite.celery import app  # your Celery app"
    *_, module_name, name = min(places)
    return f"from {module_name} import {'app' if name == 'app' else f'{name} as app'}"
