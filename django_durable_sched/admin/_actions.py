"""Actions on one row or on many, such as Pause and Retry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest
from django.utils.translation import gettext, ngettext

from ..exceptions import SchedError
from ._display import sentence

#: The most rows that one request changes.
MOST_ROWS = 1000
_MOST_REFUSALS_SHOWN = 5


@dataclass(frozen=True)
class Action:
    name: str
    label: Any
    #: Changes one row through the public API. False: there was nothing to do.
    run: Callable[[HttpRequest, Any], object]
    #: The success message, which takes `count`.
    done: Any
    #: The states of the rows that it applies to. None: all.
    states: Sequence[str] | None = None
    permission: str = "change"
    #: If set, a confirmation page shows this text first.
    warning: Any = ""
    #: The names and labels of the confirmation page's checkboxes.
    options: dict[str, Any] = field(default_factory=dict)

    def suits(self, state: str) -> bool:
        return self.states is None or state in self.states

    def suitable(self, state_field: str) -> Q:
        return Q() if self.states is None else Q(**{f"{state_field}__in": self.states})


def perform(request: HttpRequest, action: Action, rows: Sequence[Any], asked: int) -> list[Any]:
    """Run the action on each row, tell the user how it went, and return the rows that changed."""
    changed, refusals = [], []
    for row in rows:
        try:
            if action.run(request, row):
                changed.append(row)
        except SchedError as error:
            refusals.append(sentence(error))
    if changed:
        messages.success(request, action.done % {"count": len(changed)})
    for refusal in refusals[:_MOST_REFUSALS_SHOWN]:
        messages.error(request, refusal)
    if (more := len(refusals) - _MOST_REFUSALS_SHOWN) > 0:
        text = ngettext("%(count)d more was refused.", "%(count)d more were refused.", more)
        messages.error(request, text % {"count": more})
    if left := asked - len(changed) - len(refusals):
        text = ngettext(
            "%(count)d was left as it is: “%(action)s” does not apply to it.",
            "%(count)d were left as they are: “%(action)s” does not apply to them.",
            left,
        )
        messages.warning(request, text % {"count": left, "action": action.label})
    if not asked:
        messages.warning(request, gettext("Nothing was selected, so nothing changed."))
    return changed
