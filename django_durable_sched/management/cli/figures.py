"""The part of `sched status` that says how runs ended in the last hour and day."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

from ..._present.human_time import roughly
from ...health import Histogram, Totals
from .output import Output

Span = Literal["hour", "day"]
SPANS: tuple[Span, ...] = ("hour", "day")

_MOST_TOPICS = 5
_COUNTS = ("done", "failed", "dead", "missed")
_HEADERS = (*_COUNTS, "mean run", "mean wait")


def as_json(totals: Mapping[Span, Sequence[Totals]]) -> dict[Span, list[dict[str, Any]]]:
    return {
        span: [row._asdict() | {"run_time": _timed(row.run_time), "wait": _timed(row.wait)} for row in rows]
        for span, rows in totals.items()
    }


def show(totals: Mapping[Span, Sequence[Totals]], out: Output) -> None:
    out.line()
    out.table(["in the last", *_HEADERS], ([span, *_cells(rows)] for span, rows in totals.items()))
    busiest = sorted((row for row in totals["day"] if row.run_time.attempts), key=lambda row: -row.run_time.attempts)
    failing = sorted((row for row in totals["day"] if row.failed), key=lambda row: (-row.dead, -row.failed))
    _topics("busiest", busiest, out)
    _topics("failing", failing, out)


def _topics(which: str, rows: Sequence[Totals], out: Output) -> None:
    if not rows:
        return
    out.line()
    shown = ([row.topic, row.queue, *_cells([row])] for row in rows[:_MOST_TOPICS])
    out.table([f"{which} in the last day", "queue", *_HEADERS], shown)
    if (more := len(rows) - _MOST_TOPICS) > 0:
        out.line(f"And {more:,} more. See: sched status --json")


def _cells(rows: Sequence[Totals]) -> list[str]:
    counts = (f"{sum(getattr(row, name) for row in rows):,}" for name in _COUNTS)
    return [*counts, _mean([row.run_time for row in rows]), _mean([row.wait for row in rows])]


def _mean(times: Sequence[Histogram]) -> str:
    if not (attempts := sum(each.attempts for each in times)):
        return ""
    return roughly(timedelta(seconds=sum(each.seconds for each in times) / attempts))


def _timed(times: Histogram) -> dict[str, Any]:
    return {"attempts": times.attempts, "seconds": times.seconds, "mean": times.mean}
