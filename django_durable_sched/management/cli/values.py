"""Reading what people type: numbers and times."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from datetime import datetime

from ... import db
from ..._core import validate
from ...exceptions import InvalidInput
from ...schedules import read_zone


def flag(name: str) -> str:
    """An option as it is typed."""
    return f"--{name.replace('_', '-')}"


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
