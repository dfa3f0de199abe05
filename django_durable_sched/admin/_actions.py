"""Actions on one row or on many, such as Pause and Retry."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest
from django.utils.translation import gettext, ngettext

from .. import db
from ..exceptions import SchedError
from ..lookups import batches
from ._display import sentence

#: The most rows that one request names, or changes one by one.
MOST_ROWS = 1000
_MOST_REFUSALS_SHOWN = 5


@dataclass(frozen=True)
class Action:
    name: str
    label: Any
    #: Changes one row through the public API. With `leaves`, it takes a list of ids and returns how many changed.
    run: Callable[[HttpRequest, Any], Any]
    #: The success message, which takes `count`.
    done: Any
    #: The states of the rows that it applies to. None: all.
    states: Sequence[str] | None = None
    #: For an action that works in batches, and so on any number of rows: the state that it leaves them in.
    leaves: str = ""
    permission: str = "change"
    #: If set, a confirmation page shows this text first.
    warning: Any = ""
    #: The names and labels of the confirmation page's checkboxes.
    options: dict[str, Any] = field(default_factory=dict)

    def suits(self, state: str) -> bool:
        return self.states is None or state in self.states

    def suitable(self, state_field: str) -> Q:
        return Q() if self.states is None else Q(**{f"{state_field}__in": self.states})


def perform(
    request: HttpRequest, action: Action, rows: Iterable[Any], asked: int, log: Callable[[list[Any]], object]
) -> int:
    """Run the action, `log` the rows that changed, tell the user how it went, and return how many did."""
    count, refusals = 0, list[str]()
    for batch in batches(rows):
        changed = _together(request, action, batch) if action.leaves else _one_by_one(request, action, batch, refusals)
        log(changed)
        count += len(changed)
    if count:
        messages.success(request, action.done % {"count": count})
    for refusal in refusals[:_MOST_REFUSALS_SHOWN]:
        messages.error(request, refusal)
    if (more := len(refusals) - _MOST_REFUSALS_SHOWN) > 0:
        text = ngettext("%(count)d more was refused.", "%(count)d more were refused.", more)
        messages.error(request, text % {"count": more})
    if left := asked - count - len(refusals):
        text = ngettext(
            "%(count)d was left as it is: “%(action)s” does not apply to it.",
            "%(count)d were left as they are: “%(action)s” does not apply to them.",
            left,
        )
        messages.warning(request, text % {"count": left, "action": action.label})
    if not asked:
        messages.warning(request, gettext("Nothing was selected, so nothing changed."))
    return count


def _one_by_one(request: HttpRequest, action: Action, rows: list[Any], refusals: list[str]) -> list[Any]:
    changed = []
    for row in rows:
        try:
            if action.run(request, row):
                changed.append(row)
        except SchedError as error:
            refusals.append(sentence(error))
    return changed


def _together(request: HttpRequest, action: Action, rows: list[Any]) -> list[Any]:
    ids = [row.pk for row in rows]
    if (count := action.run(request, ids)) == len(rows):
        return rows
    # A worker or a colleague got to some of them first.
    states = dict(db.objects(type(rows[0])).filter(id__in=ids).values_list("id", "state"))
    return sorted(rows, key=lambda row: states.get(row.pk) != action.leaves)[:count]
