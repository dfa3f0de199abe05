"""Reading many rows a few megabytes at a time. Any one of them may hold a payload of a megabyte."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, TypeVar

from django.db.models import Case, Expression, F, Func, IntegerField, JSONField, Model, QuerySet, TextField, When
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce
from django.db.models.lookups import LessThanOrEqual

from .._core import codec
from ..models import OutboxEvent
from ..models.event import RESULT
from ..store import database
from ..store.batching import batches, sized_batches

_Row = TypeVar("_Row", bound=Model)

#: The most bytes that a query may bring before the sizes of its rows are known.
_UNSEEN = 4_000_000
#: Columns that no list shows.
_UNLISTED = ("steps",)
#: The parts of those columns that lists do show. Each is read as an annotation.
_PARTS: Mapping[type[Model], Mapping[str, Expression]] = {OutboxEvent: {"listed_result": KT(f"steps__{RESULT}")}}


def page(rows: QuerySet[_Row], count: int) -> tuple[list[_Row], bool]:
    """The first `count` rows, or fewer once they hold 2 MB, and whether more follow. Small rows take one query."""
    # The ids are chosen first. Otherwise a plan that sorts would measure every row that matches.
    chosen = database().objects(rows.model).filter(id__in=rows.values("id")[: count + 1]).order_by(*rows.query.order_by)
    while measured := _measured(chosen, count, _PARTS.get(rows.model, {})):
        fitting = next(sized_batches(measured[:count], lambda each: each[1]))
        found = [row for row, _ in fitting]
        if any(size > _UNSEEN // count for _, size in fitting):
            found = _whole(rows.model, [row.pk for row in found])
        if found:  # or they were all deleted between the two queries
            return found, len(measured) > len(fitting)
    return [], False


def each(model: type[_Row], ids: Iterable[int]) -> Iterator[_Row]:
    """The rows with these ids, in this order. One that has been deleted is passed over."""
    size = _size([*_bulky(model), *_PARTS.get(model, {}).values()])
    for batch in batches(ids):
        sizes = dict(database().objects(model).filter(id__in=batch).values_list("id", size))
        for fitting in sized_batches(filter(sizes.__contains__, batch), sizes.__getitem__):
            yield from _whole(model, fitting)


def sparingly(rows: QuerySet[_Row], among: int) -> list[_Row]:
    """Rows that will be held with others, `among` in all. One that is over its share defers its text and JSON."""
    return [row for row, _ in _measured(rows, among, {})]


def result_of(event: OutboxEvent) -> Any:
    """An event's result, with no further query for one that `page` or `each` gave."""
    if "listed_result" not in vars(event):
        return event.result
    return None if (text := vars(event)["listed_result"]) is None else codec.decode(text)


def _measured(rows: QuerySet[_Row], among: int, parts: Mapping[str, Expression]) -> list[tuple[_Row, int]]:
    columns, share = _bulky(rows.model), _UNSEEN // among
    size = _size(columns)
    if_small = {f"small_{name}": Case(When(LessThanOrEqual(size, share), then=F(name))) for name in columns}
    # Measuring a part unpacks its whole column, so it is not in `size`, which is worked out again for each column.
    if_small |= {
        f"small_{name}": Case(When(LessThanOrEqual(_size([part]), share), then=part)) for name, part in parts.items()
    }
    measured: list[tuple[Any, int]] = []
    for row in _listed(rows).defer(*columns).annotate(bytes=_size([*columns, *parts.values()]), **if_small):
        values = {name: vars(row).pop(f"small_{name}") for name in (*columns, *parts)}
        measured.append((row, held := vars(row).pop("bytes")))
        if held <= share:
            vars(row).update(values)
    return measured


def _whole(model: type[_Row], ids: Sequence[int]) -> list[_Row]:
    rows = _listed(database().objects(model)).filter(id__in=ids).annotate(**_PARTS.get(model, {}))
    found = {row.pk: row for row in rows}
    return [found[id] for id in ids if id in found]


def _listed(rows: QuerySet[_Row]) -> QuerySet[_Row]:
    return rows.defer(*(name for name in _UNLISTED if hasattr(rows.model, name)))


def _bulky(model: type[Model]) -> list[str]:
    """The listed columns that have no maximum length."""
    unbounded = (field.name for field in model._meta.fields if isinstance(field, TextField | JSONField))
    return [name for name in unbounded if name not in _UNLISTED]


def _size(values: Iterable[str | Expression]) -> Expression:
    template = database().byte_length("%(expressions)s")
    lengths = (Func(Cast(value, TextField()), template=template, output_field=IntegerField()) for value in values)
    return reduce(add, (Coalesce(length, 0) for length in lengths))
