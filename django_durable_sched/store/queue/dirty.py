"""Part of every UPDATE that finishes an event or makes it pending: in SQL, and for the ORM.

It marks the row for `ordering.sort` if it has an ordering key, and for `waking.settle` if it has a parent or children.
"""

from django.db.models import Case, When

#: The `reason` of an event that waits, from then until its next failure or its end.
WAITING = "its workflow is waiting"
#: Pending, and not riding in the batch of a running event: see `lines`.
UNCLAIMED = "state || '' = 'pending' AND lease_token IS NULL"


def mark(*, stays_in_front: str = "false", concerns_parent: str = "parent_id > 0", line_goes_on: str = "false") -> str:
    """`line_goes_on`: another event of its key is running, and will leave the mark."""
    return f"""
        turn = CASE WHEN ordering_key = '' OR {stays_in_front} THEN 0 WHEN {line_goes_on} THEN 2 ELSE 1 END,
        unsettled = CASE WHEN {concerns_parent} OR gathers THEN 1 END
    """


MARK = mark()
MARKED = {
    "turn": Case(When(ordering_key="", then=0), default=1),
    "unsettled": Case(When(parent_id__gt=0, then=1), When(gathers=True, then=1)),
}
