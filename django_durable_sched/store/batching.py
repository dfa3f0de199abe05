"""Splitting work, so that no statement grows without bound."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

BATCH = 1000
_Item = TypeVar("_Item")


def batches(items: Iterable[_Item], size: int = BATCH) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def sized_batches(items: Iterable[_Item], length: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Batches bounded in bytes too, given the `length` of an item, so that large payloads make no huge statement."""
    batch: list[_Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += length(item)
        if len(batch) == BATCH or size >= 2_000_000:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
