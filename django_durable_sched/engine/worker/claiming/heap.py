"""A priority queue whose items can be moved and removed."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any, Generic, TypeVar

_Item = TypeVar("_Item")
_serial = count()


class Heap(Generic[_Item]):
    def __init__(self) -> None:
        self._entries: list[tuple[Any, int, _Item]] = []
        # An entry that is not here is out of date, and is dropped when it comes to the top.
        self._current: dict[_Item, tuple[Any, int, _Item]] = {}

    def __len__(self) -> int:
        return len(self._current)

    def __contains__(self, item: _Item) -> bool:
        return item in self._current

    def put(self, item: _Item, key: Any) -> None:
        entry = self._current[item] = key, next(_serial), item
        heappush(self._entries, entry)
        if len(self._entries) > 2 * len(self._current) + 64:
            self._entries = list(self._current.values())
            heapify(self._entries)

    def discard(self, item: _Item) -> None:
        self._current.pop(item, None)

    def first(self) -> _Item:
        entries = self._entries
        while self._current.get(entries[0][2]) is not entries[0]:
            heappop(entries)
        return entries[0][2]

    def least_key(self) -> Any:
        """None if it is empty."""
        return self._current[self.first()][0] if self._current else None

    def take_up_to(self, key: Any) -> Iterator[_Item]:
        while self._current and self.least_key() <= key:
            del self._current[item := self.first()]
            yield item
