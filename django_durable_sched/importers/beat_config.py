"""A Celery app's `beat_schedule`, and how it combines with the rows of the same names."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from celery import schedules
from kombu.utils.json import JSONEncoder

from .._core import validate
from .beat_tables import ROW_OPTIONS, row_options
from .beat_task import CRONTAB_FIELDS, SOLAR, BeatTask, Crontab, Relative, Timing, Untranslatable

_STORED_OPTIONS = frozenset({*ROW_OPTIONS, "expire_seconds"})


def merged(rows: Sequence[BeatTask], beat_schedule: Mapping[str, Any]) -> list[BeatTask]:
    """What beat would run after its next start, when it writes each entry over the row of that name."""
    tasks = {row.name: row for row in rows}
    for name, entry in beat_schedule.items():
        task = _task(str(name), entry)
        tasks[task.name] = _over(tasks[task.name], task) if task.name in tasks else task
    return list(tasks.values())


def _task(name: str, entry: Any) -> BeatTask:
    if not isinstance(entry, Mapping) or not isinstance(entry.get("task"), str):
        return BeatTask(name, "", Untranslatable("It names no task."))
    try:
        given = [list(entry.get("args") or ()), dict(entry.get("kwargs") or {}), dict(entry.get("options") or {})]
        args, kwargs, options = json.loads(json.dumps(given, cls=JSONEncoder))
    except (TypeError, ValueError, RecursionError) as error:
        return BeatTask(name, entry["task"], Untranslatable(f"Its arguments or options are not JSON: {error}."))
    timing = _timing(entry.get("schedule"), relative=bool(entry.get("relative")))
    return BeatTask(name, entry["task"], timing, args, kwargs, options, enabled=bool(entry.get("enabled", True)))


def _timing(schedule: Any, *, relative: bool) -> Timing:
    if schedule is None:
        return Untranslatable("It has no schedule.")
    if isinstance(schedule, int | float | timedelta):
        try:
            schedule = schedules.maybe_schedule(schedule, relative)
        except (ValueError, OverflowError):
            return Untranslatable(f"{validate.show(schedule)} is not an interval.")
    if isinstance(schedule, schedules.solar):
        return SOLAR
    # A subclass, or a clock of its own, may fire at any time at all.
    if type(schedule) not in (schedules.crontab, schedules.schedule) or schedule.nowfun:
        return Untranslatable(
            f"Its schedule, {validate.show(schedule)}, runs code of its own. "
            "Register a kind of schedule for it, and create this job by hand."
        )
    if isinstance(schedule, schedules.crontab):
        # Keep a field's text where it was given as text. Otherwise use the parsed set: an iterator is exhausted by now.
        spelt = [getattr(schedule, f"_orig_{name}", None) for name in CRONTAB_FIELDS]
        sets = [getattr(schedule, name) for name in CRONTAB_FIELDS]
        return Crontab(tuple(a if isinstance(a, str) else b for a, b in zip(spelt, sets, strict=True)), None)
    interval: timedelta = schedule.run_every
    return Relative(interval) if schedule.relative and interval >= timedelta(minutes=1) else interval


def _over(row: BeatTask, entry: BeatTask) -> BeatTask:
    options, notes = row_options(entry.options), []
    if ignored := sorted(entry.options.keys() - _STORED_OPTIONS):
        notes.append(f"django-celery-beat ignores these options, so they are not carried over: {', '.join(ignored)}.")
    timing = entry.timing
    if isinstance(timing, Relative):
        timing = timing.interval
        notes.append("django-celery-beat ignores relative=True, so its runs are not rounded to the clock.")
    task = replace(row, task=entry.task, timing=timing, args=entry.args, kwargs=entry.kwargs, options=options)
    if _meaning(task) != _meaning(row):
        notes.append("Its row differs from its beat_schedule entry. The entry is used, as it is whenever beat starts.")
    return replace(task, notes=tuple(notes))


def _meaning(task: BeatTask) -> object:
    timing: object = task.timing
    if isinstance(task.timing, Crontab):
        # A row holds a set of values as text, such as "{1, 2}" or "1,2".
        timing = [str(field).strip("{}").replace(" ", "") for field in task.timing.fields]
    return task.task, timing, task.args, task.kwargs, task.options
