"""The options of a job that `sched add` and `edit` share."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._core import validate
from ..._present.human_time import parse_duration
from ...models import Job
from . import files, values


def add_to(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--payload", metavar="JSON", help="JSON, or @FILE to read it from a file.")
    add("--project")
    add("--queue", help="A new job's is: default.")
    add("--priority", type=values.whole_number(-validate.MAX_INTEGER, validate.MAX_INTEGER), help="Higher is first.")
    add("--missed", type=str.lower, choices=Job.Missed.values, help="Which late runs to run. A new job's is: latest.")
    add("--catch-up", metavar="DURATION", help="A run that is found later than this is missed.")
    add("--overlap", type=str.lower, choices=Job.Overlap.values, help="If a run is unfinished. A new job's is: allow.")
    add("--jitter", metavar="DURATION")
    add("--expires", metavar="DURATION", help="A run that has waited this long to start is missed.")
    add("--expect-within", metavar="DURATION", help="A run that is not done this long after its time raises an alert.")
    add("--starts-at", metavar="TIME")
    add("--ends-at", metavar="TIME")
    add("--max-runs", metavar="N", help="It is completed after this many fires, counted from its creation.")
    add("--app", help="The application that owns it. A new job's is this one.")


def read(options: Namespace, zone: str) -> dict[str, Any]:
    """The options that were given, as arguments of `jobs.create`. A time with no offset is in `zone`."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    found = {name: given[name] for name in given.keys() & {"project", "queue", "priority", "missed", "overlap", "app"}}
    clearable: dict[str, Callable[[str, str], object]] = {
        **dict.fromkeys(("catch_up", "jitter", "expires", "expect_within"), parse_duration),
        **dict.fromkeys(("starts_at", "ends_at"), partial(values.moment, zone=zone)),
        "max_runs": _count,
    }
    for name in given.keys() & clearable.keys():
        found[name] = None if given[name].strip().lower() == "none" else clearable[name](given[name], values.flag(name))
    if "payload" in given:
        found["payload"] = files.json_option(given["payload"], "--payload")
    return found


def _count(text: str, flag: str) -> int:
    return validate.integer(int(text) if re.fullmatch(r"\d{1,20}", text.strip()) else text, flag, least=1)
