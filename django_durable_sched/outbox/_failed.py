"""How one event's failure reaches whoever waited for it."""

from collections.abc import Sequence
from typing import Any

from ..exceptions import SchedError


class EventFailed(SchedError):
    """An event that was waited for did not end `done`. `state` is "deleted" if its row is gone."""

    __module__ = "django_durable_sched.outbox"

    def __init__(self, event_id: int, state: str, reason: str, errors: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(event_id, state, reason, errors)
        self.event_id, self.state, self.reason, self.errors = event_id, state, reason, list(errors)

    def __str__(self) -> str:
        return f"event {self.event_id} is {self.state}" + (f": {self.reason}" if self.reason else "")
