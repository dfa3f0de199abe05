"""django-celery-beat's tables, read without its models: it need not be installed, and any version's columns do."""

import json
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import Any

from django.conf import settings
from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils import timezone as django_timezone

from .._core import validate
from .._present.lookups import batches
from .beat_task import CRONTAB_FIELDS, SOLAR, BeatTask, Crontab, Timing, Untranslatable
from .entry import LeaveOut

_PREFIX = "django_celery_beat_"
# Of a row that has several schedules, beat uses the first in this order.
_KINDS = ("interval", "crontab", "solar", "clocked")
ROW_OPTIONS = ("queue", "exchange", "routing_key", "priority", "headers")

Row = dict[str, Any]


def read(connection: BaseDatabaseWrapper) -> list[BeatTask] | None:
    """None: the database does not have the tables."""
    if f"{_PREFIX}periodictask" not in connection.introspection.table_names():
        return None
    rows = _rows(connection, "periodictask")
    used = [kind for kind in _KINDS if any(row.get(f"{kind}_id") is not None for row in rows)]
    schedules = {kind: {row["id"]: row for row in _rows(connection, f"{kind}schedule")} for kind in used}
    return [_task(row, schedules) for row in rows]


def disable(connection: BaseDatabaseWrapper, row_ids: Collection[int]) -> None:
    if not row_ids:
        return
    with connection.cursor() as cursor:
        for batch in batches(row_ids, 500):
            slots = ", ".join(["%s"] * len(batch))
            cursor.execute(f"UPDATE {_PREFIX}periodictask SET enabled = %s WHERE id IN ({slots})", [False, *batch])
        # A running beat reads its rows again when this stamp moves. Beat sets it by the machine's clock, so we do.
        stamp = connection.ops.adapt_datetimefield_value(django_timezone.now())
        cursor.execute(f"UPDATE {_PREFIX}periodictasks SET last_update = %s WHERE ident = 1", [stamp])
        if not cursor.rowcount:
            cursor.execute(f"INSERT INTO {_PREFIX}periodictasks (ident, last_update) VALUES (1, %s)", [stamp])


def _rows(connection: BaseDatabaseWrapper, table: str) -> list[Row]:
    # With USE_TZ off, beat takes each time that Django hands it for UTC, whatever TIME_ZONE is.
    zone = connection.timezone if settings.USE_TZ else timezone.utc

    def aware(value: object) -> object:
        if not isinstance(value, datetime):
            return value
        return (value if value.tzinfo else value.replace(tzinfo=zone)).astimezone(timezone.utc)

    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {_PREFIX}{table} ORDER BY id")
        columns = [column[0] for column in cursor.description]
        return [dict(zip(columns, map(aware, values), strict=True)) for values in cursor.fetchall()]


def _task(row: Row, schedules: dict[str, dict[int, Row]]) -> BeatTask:
    kind = next((kind for kind in _KINDS if row.get(f"{kind}_id") is not None), "")
    schedule = schedules[kind].get(row[f"{kind}_id"], {}) if kind else {}
    task = BeatTask(
        name=row["name"],
        task=row["task"],
        timing=_timing(kind, schedule),
        row_id=row["id"],
        enabled=bool(row["enabled"]),
        one_off=bool(row.get("one_off")) or kind == "clocked",
        # Some versions of django-celery-beat switch off the clocked schedule itself once it has fired.
        has_run=row["total_run_count"] > 0 or not schedule.get("enabled", True),
        start_time=row.get("start_time"),
        expires=row["expires"],
        last_run_at=row["last_run_at"],
        date_changed=row["date_changed"],
    )
    try:
        options = row_options({**row, "headers": _json(row, "headers", dict)})
        return replace(task, args=_json(row, "args", list), kwargs=_json(row, "kwargs", dict), options=options)
    except LeaveOut as reason:
        return replace(task, timing=Untranslatable(str(reason)))


def row_options(row: Row) -> dict[str, Any]:
    """The options that beat sends with a row's task."""
    options = {option: row[option] for option in ROW_OPTIONS if row.get(option) not in (None, "", {})}
    if row.get("expire_seconds"):
        options["expires"] = row["expire_seconds"]
    return options


def _timing(kind: str, schedule: Row) -> Timing:
    if not schedule:
        return Untranslatable("It has no schedule.")
    if kind == "solar":
        return SOLAR
    if kind == "clocked":
        at: datetime = schedule["clocked_time"]
        return at
    if kind == "crontab":
        own_zone = schedule.get("timezone") if getattr(settings, "DJANGO_CELERY_BEAT_TZ_AWARE", True) else None
        return Crontab(tuple(schedule[name] for name in CRONTAB_FIELDS), own_zone or None)
    try:
        return timedelta(**{schedule["period"]: schedule["every"]})
    except (TypeError, OverflowError):
        return Untranslatable(f"Every {schedule['every']} {schedule['period']} is not an interval.")


def _json(row: Row, column: str, kind: type) -> Any:
    text = row.get(column) or "null"
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        raise LeaveOut(f"Its {column} {validate.show(text)} are not JSON. Correct the row.") from None
    if value and not isinstance(value, kind):
        wanted = "list" if kind is list else "object"
        raise LeaveOut(f"Its {column} {validate.show(text)} are not a JSON {wanted}. Correct the row.")
    return value or kind()
