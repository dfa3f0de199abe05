"""What `import-beat` and `import-crontab` share: their options and their report."""

import argparse
from collections import Counter
from collections.abc import Sequence

from ...importers import reconcile
from ...importers.entry import Entry, Verdict
from .output import Output

# What a dry run says in place of a verdict. `--json` keeps the verdict, beside `applied`.
_WOULD = {Verdict.IMPORTED: "would import", Verdict.PAUSED: "would import paused"}
_MARGIN = 21


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--apply", action="store_true", help="Write the jobs, all or none. Without it, only print.")
    parser.add_argument("--prefix", default="", help="Put this before each job's name.")
    parser.add_argument(
        "--replace", action="store_true", help="Overwrite imported jobs that now differ, and bring back deleted ones."
    )


def report(
    out: Output, entries: Sequence[Entry], *, applied: bool, notes: Sequence[str], imports: Sequence[str]
) -> None:
    """`notes` are about the source as a whole, and `imports` are the lines that its registrations need."""
    missing = reconcile.missing_registrations(entries)
    code = ["from django_durable_sched import outbox, targets", *imports, "", *missing] if missing else []
    out.json({"applied": applied, "entries": list(map(_record, entries)), "notes": notes, "code": "\n".join(code)})
    for entry in entries:
        out.line(f"{_worded(entry.outcome, applied):<{_MARGIN}}{entry.source}")
        for line in (*(f"{spec.name}: {spec.schedule.describe()}" for spec in entry.specs), *entry.reasons):
            out.line(f"{'':<{_MARGIN}}  {line}")
    if entries:
        out.line()
    for line in notes:
        out.line(line)
    if code:
        for line in ("", "Add this to an installed app's jobs.py:", "", *code):
            out.line(line)
    out.line()
    out.line(_summary(entries, applied))


def _worded(outcome: Verdict, applied: bool) -> str:
    return outcome.value if applied else _WOULD.get(outcome, outcome.value)


def _total(count: int, outcome: Verdict, applied: bool) -> str:
    if applied or outcome not in _WOULD:
        return f"{count:,} {outcome.value}"
    return _WOULD[outcome].replace("import", f"import {count:,}")


def _summary(entries: Sequence[Entry], applied: bool) -> str:
    counts = Counter(entry.outcome for entry in entries)
    totals = ", ".join(_total(counts[outcome], outcome, applied) for outcome in Verdict if counts[outcome])
    if not totals:
        return "There is nothing to import."
    return f"Done: {totals}." if applied else f"Dry run: {totals}. Nothing is written without --apply."


def _record(entry: Entry) -> dict[str, object]:
    return {
        "source": entry.source,
        "outcome": entry.outcome.value,
        "reasons": entry.reasons,
        "jobs": [{"name": spec.name, "topic": spec.topic, "schedule": spec.schedule.to_dict()} for spec in entry.specs],
    }
