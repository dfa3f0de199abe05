"""Keeping the log readable when many events fail alike: one traceback, a few lines, and then counts."""

import logging
import threading
import traceback
from dataclasses import dataclass
from time import monotonic

from ..._core import registry

logger = logging.getLogger(__name__)

#: So many failures get a line of their own, the first with its traceback.
LINES = 5
#: After this long with no such failure, the next gets its traceback again. Counts are logged six times as often.
SECONDS = 60.0


@dataclass
class _Streak:
    reported_at: float
    last_at: float
    total: int = 0
    reported: int = LINES


_streaks: dict[tuple[str, str, object, int], _Streak] = {}
_lock = threading.Lock()


def count(topic: str, error: BaseException, level: int) -> int:
    """Note a failure, and return how many like it came before. Its message may hold an id, so that does not count."""
    cause = error.__cause__ or error  # a task's or a command's error is wrapped in one of ours
    place = tuple((frame.f_code, line) for frame, line in traceback.walk_tb(cause.__traceback__))
    pattern, now = getattr(registry.handler_for(topic), "pattern", topic), monotonic()
    with _lock:
        streak = _streaks.setdefault((pattern, type(cause).__name__, place, level), _Streak(now, now))
        streak.total, streak.last_at = streak.total + 1, now
        return streak.total - 1


def flush(*, everything: bool = False) -> None:
    now, lines = monotonic(), []
    with _lock:
        for key, streak in list(_streaks.items()):
            if streak.total > streak.reported and (everything or now - streak.reported_at >= SECONDS / 6):
                lines.append((key, streak.total - streak.reported))
                streak.reported, streak.reported_at = streak.total, now
            if everything or now - streak.last_at > SECONDS:
                del _streaks[key]
    for (pattern, kind, _, level), more in lines:
        if level == logging.INFO:
            logger.info("%d more batch(es) of %r failed with %s in the same place; they are split", more, pattern, kind)
            continue
        outcome = "they are dead" if level == logging.ERROR else "they will be retried"
        line = "%d more event(s) of %r failed with %s in the same place; %s"
        logger.log(level, line, more, pattern, kind, outcome, extra={"failed_events": more})
