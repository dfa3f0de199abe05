"""Filtering and paging a list without ever counting its table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet
from django.http import HttpRequest

from .. import db, validate

PAGE_SIZE = 50
_LARGEST_ID = 2**63 - 1


class Filter(NamedTuple):
    """A text box that matches one column exactly. Its suggestions come from the code, never from the table."""

    name: str
    label: Any
    suggestions: Sequence[str] = ()


class Page(NamedTuple):
    rows: list[Any]
    #: The query parameters that lead to the neighbouring pages, where there are any.
    previous: Mapping[str, int | None] | None
    next: Mapping[str, int | None] | None
    #: How many rows were searched, when the search stopped with room left on the page.
    searched: int = 0


def parameter(request: HttpRequest, name: str) -> str:
    return validate.UNSTORABLE.sub("\ufffd", request.GET.get(name, "").strip())


def number(text: str) -> int | None:
    """A whole number that a database can compare with an id."""
    return int(text) if text.isdecimal() and len(text) < 20 and int(text) <= _LARGEST_ID else None


def by_number(request: HttpRequest, rows: QuerySet[Any]) -> Page:
    page = min(number(parameter(request, "page")) or 1, 1_000_000)
    # Sorting and skipping bare ids costs half of what whole rows do.
    ids = rows.values("id")[(page - 1) * PAGE_SIZE : page * PAGE_SIZE + 1]
    found = list(rows.filter(id__in=ids))
    return Page(
        found[:PAGE_SIZE],
        previous={"page": page - 1} if page > 1 else None,
        next={"page": page + 1} if len(found) > PAGE_SIZE else None,
    )


def by_id(request: HttpRequest, rows: QuerySet[Any], *, window: int | None = None, among: Q | None = None) -> Page:
    """Newest first, paged by id, so that new rows do not shift the pages.

    For a filter that no index serves, `window` bounds how many rows one page reads. The next page goes on from there.
    `among` is the part of the filter that an index does serve. Other rows are not read, and so do not count.
    """
    before, floor = number(parameter(request, "before")), None
    if before is not None:
        rows = rows.filter(id__lt=before)
    if window:
        ids = db.objects(rows.model).filter(among or Q()).order_by("-id").values_list("id", flat=True)
        edge = list((ids if before is None else ids.filter(id__lt=before))[window - 1 : window + 1])
        if len(edge) == 2:  # the window's last row, and one beyond it
            floor = edge[0]
            rows = rows.filter(id__gte=floor)
    found = list(rows.order_by("-id")[: PAGE_SIZE + 1])
    previous = None if before is None else {"before": None}
    if len(found) > PAGE_SIZE:
        return Page(found[:PAGE_SIZE], previous, {"before": found[PAGE_SIZE - 1].id})
    return Page(found, previous, {"before": floor}, window or 0) if floor else Page(found, previous, None)


def link(request: HttpRequest, changes: Mapping[str, object] | None) -> str:
    """This list with some parameters changed. Any change but a turn of the page starts from the top."""
    if changes is None:
        return ""
    query = request.GET.copy()
    for name in ("page", "before", *changes):
        query.pop(name, None)
    query.update({name: str(value) for name, value in changes.items() if value})
    return f"?{query.urlencode()}"
