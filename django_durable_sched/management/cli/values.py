"""Reading what people type: numbers, times and schedules."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from datetime import datetime

from ... import db, validate
from ...exceptions import InvalidInput
from ...human_time import parse_duration
from ...schedules import Cron, Daily, Every, Monthly, Once, Schedule, Weekly, read_zone


def whole_number(least: int, most: int) -> Callable[[str], int]:
    """An argparse type."""

    def read(text: str) -> int:
        if not (re.fullmatch(r"-?\d{1,20}", text.strip()) and least <= int(text) <= most):
            raise ArgumentTypeError(f"{validate.show(text)} is not a whole number from {least:,} to {most:,}")
        return int(text)

    return read


def moment(text: str, field: str, zone: str | None) -> datetime:
    """`now`, or an ISO 8601 time. One with no offset is read in `zone`, and refused if there is none."""
    spelt = text.strip().upper()
    if spelt == "NOW":
        return db.now()
    try:
        read = datetime.fromisoformat(re.sub(r" ?(Z|UTC)$", "+00:00", spelt))
    except ValueError:
        raise InvalidInput(
            f"{field} {validate.show(text)} is not a time. Write it like 2026-10-09T07:30:00Z.", field
        ) from None
    if read.tzinfo is None and zone is not None:
        read = read.replace(tzinfo=read_zone(zone))
        if read.utcoffset() != read.replace(fold=1).utcoffset():
            raise InvalidInput(
                f"{field} {validate.show(text)} is skipped or repeated when the clocks change in {read.tzinfo}. "
                f"Add its offset, as in {read.isoformat()}.",
                field,
            )
    return validate.moment(read, field)


def add_schedule_arguments(parser: ArgumentParser, *, bare_cron: bool = False) -> None:
    kind = parser.add_mutually_exclusive_group(required=True)
    if bare_cron:
        kind.add_argument("expression", nargs="?", help="A cron expression, in quotes.")
    kind.add_argument("--cron", metavar="EXPRESSION", help="In quotes, such as '30 7 * * mon-fri'.")
    kind.add_argument("--every", metavar="DURATION", help="Such as 90s, 5m, 1h30m or 2d.")
    kind.add_argument("--once", metavar="TIME", help="Such as 2026-10-09T07:30.")
    kind.add_argument("--daily", metavar="HH:MM")
    kind.add_argument("--weekly", nargs=2, metavar=("DAY", "HH:MM"), help="Such as mon 07:30.")
    kind.add_argument("--monthly", nargs=2, metavar=("DAY", "HH:MM"), help="Such as 1 07:30.")
    parser.add_argument("--timezone", default="UTC", help="Of the schedule, and of times with no offset. Default: UTC.")
    parser.add_argument("--anchor", metavar="TIME", help="With --every: its first fire. Default: the Unix epoch.")
    parser.add_argument("--next-week", action="store_true", help="With --weekly: the period is the week after.")


def schedule(options: Namespace) -> Schedule:
    """The schedule that the arguments of `add_schedule_arguments` name."""
    zone = read_zone(options.timezone).key
    if options.anchor is not None and options.every is None:
        raise InvalidInput("--anchor only goes with --every. To hold back another schedule, use --starts-at.")
    if options.next_week and options.weekly is None:
        raise InvalidInput("--next-week only goes with --weekly. Leave it out.")
    if options.every is not None:
        interval = parse_duration(options.every, "--every")
        minutes, seconds = divmod(interval.seconds, 60)
        start = None if options.anchor is None else moment(options.anchor, "--anchor", zone)
        exact = seconds + interval.microseconds / 1e6 if interval.microseconds else seconds
        return Every(days=interval.days, hours=minutes // 60, minutes=minutes % 60, seconds=exact, start=start)
    if options.once is not None:
        return Once(moment(options.once, "--once", zone))
    if options.daily is not None:
        return Daily(options.daily, zone)
    if options.weekly is not None:
        return Weekly(options.weekly[0], options.weekly[1], zone, options.next_week)
    if options.monthly is not None:
        day, at = options.monthly
        return Monthly(int(day) if re.fullmatch(r"\d{1,9}", day) else day, at, zone)
    return Cron(options.expression if options.cron is None else options.cron, zone)
