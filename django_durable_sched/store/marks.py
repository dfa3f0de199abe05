"""Part of every UPDATE that finishes an event or makes it pending: in SQL, and for the ORM.

It marks the row for `ordering.sort` if it has an ordering key, and for `waking.settle` if it has a parent or children.
"""

from django.db.models import Case, When

MARK = "turn = CASE WHEN ordering_key = '' THEN 0 ELSE 1 END, unsettled = CASE WHEN parent_id > 0 OR gathers THEN 1 END"
MARKED = {
    "turn": Case(When(ordering_key="", then=0), default=1),
    "unsettled": Case(When(parent_id__gt=0, then=1), When(gathers=True, then=1)),
}
