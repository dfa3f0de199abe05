"""Keeping track of the lanes that this worker's handlers match.

While a pattern has few lanes, each look reads them all. When it has many, a look reads only those that we have just
claimed from and those of the newest events, and a sweep goes through the rest a page at a time, in a small share of
the worker's time.

It does the same while reading them is slow. That happens when an old snapshot elsewhere keeps the index entries of
finished events, which a read from a lane's start must step over. All but the sweep then read from where they left off.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import islice
from math import inf
from time import monotonic

from ...._core import clock, registry
from ...._core.registry import Handler
from ....store import Database
from ....store.queue import ready
from ....store.queue.ready import Head, LaneKey, Page, Position, Prospect
from .lane import Lane, State

FEW = 64
PAGE = 500
#: The share of its time that a worker spends on lanes that it knew already.
SWEEP_SHARE = 0.04
# In seconds, between two pages. A read may only have been slow because the database stalled.
_LONGEST_PAUSE = 10
# Past this many lanes, more are only remembered once they are due, and past twice as many, once others have emptied.
MOST_LANES = 100_000
_MOST_ARRIVALS = 2000
# Ids are not in commit order, so a few that we have passed are read again. The sweep finds any that commit later still.
_OVERLAP = 32
# Reading is slow if the server takes this many seconds, and this many for each lane, so many times in a row.
_SLOW, _SLOW_EACH, _SLOW_READS = 0.01, 0.00005, 4
# Then a head is looked for this far back, for events whose transactions committed late.
_LATE = timedelta(seconds=1)


class _Span:
    """A range of topics, and where its sweep has got to."""

    def __init__(self, low: str, high: str) -> None:
        self.low, self.high = low, high
        self.lanes: dict[LaneKey, Lane] = {}
        self.after: LaneKey | None = None
        self.cycle, self.many = 1, False

    def page(self) -> Page:
        return Page(self.after or ready.before(self.low), self.high, PAGE if self.many else FEW)


class Directory:
    """`serves` gives the handler for a lane that is ours to run. `changed` collects the lanes to be placed anew."""

    def __init__(self, db: Database, serves: Callable[[LaneKey], Handler | None]) -> None:
        self._db, self._serves = db, serves
        self._spans = [_Span(low, high) for low, high in ready.spans(registry.handlers)]
        self._lanes: dict[LaneKey, Lane] = {}
        self._doubtful: set[LaneKey] = set()
        self._sweep_at, self._last_id, self._slow_reads = 0.0, 0, 0
        self.changed: set[Lane] = set()

    def __iter__(self) -> Iterator[Lane]:
        return iter(self._lanes.values())

    def __len__(self) -> int:
        return len(self._lanes)

    @property
    def many(self) -> bool:
        """Whether a look may have missed something."""
        return any(span.many for span in self._spans)

    @property
    def slow(self) -> bool:
        return self._slow_reads >= _SLOW_READS

    def until_next_page(self) -> float:
        if len(self._doubtful) > 2 * PAGE:
            return 0
        return self._sweep_at - monotonic() if any(span.after for span in self._spans) else inf

    def look(self, *, complete: bool, hurried: bool, pauses: bool) -> Prospect:
        """With `complete`, it reads every lane. If it is `hurried`, there is work enough, and most doubts can wait."""
        for span in self._spans if complete else ():
            span.after, span.cycle = None, span.cycle + 1
        sweeps = complete or monotonic() >= self._sweep_at
        prospect = self._read([span for span in self._spans if sweeps or not span.many], pauses)
        while complete and (unfinished := [span for span in self._spans if span.after]):
            self._read(unfinished, False)
        keys = set(islice(self._doubtful, FEW // 4 if hurried else 2 * PAGE)) if self.many else self._doubtful.copy()
        if self.many:
            self._refresh(keys.copy())
        self._doubtful -= keys
        if self.many and not complete:
            arrived, last_id = ready.arrivals(self._db, self._last_id - _OVERLAP, _MOST_ARRIVALS)
            self._last_id = max(last_id, self._last_id)
            self.hint(arrived)
        return prospect

    def doubt(self, lane: Lane) -> None:
        """Have the next look read a lane's head."""
        self._doubtful.add(lane.key)

    def hint(self, heads: Iterable[Head]) -> None:
        """Take note of events that are in their lanes, though not necessarily first."""
        for head in heads:
            lane = self._lanes.get(head.key)
            # A lane that is in `changed` has just been read, so its head is known whatever its state.
            if lane is None or (lane.state is State.IDLE and lane not in self.changed) or head.run_at < lane.run_at:
                self._note(head)
            if lane:
                lane.start = min(lane.start, (head.run_at, 0))

    def _read(self, spans: list[_Span], pauses: bool) -> Prospect:
        started, known = monotonic(), len(self._lanes)
        pages = [span.page() for span in spans]
        prospect, found = ready.look(self._db, pages, pauses=pauses)
        self._now, swept = prospect.now, 0
        if pages and not clock.simulated():
            is_slow = prospect.seconds > _SLOW + _SLOW_EACH * sum(map(len, found))
            self._slow_reads = self._slow_reads + 1 if is_slow else 0
        for span, page, heads in zip(spans, pages, found, strict=True):
            for head in heads:
                self._note_first(head, span)
            swept += len(heads) if span.many else 0
            if len(heads) == page.size:
                span.after, span.many = max(head.key for head in heads), True
            else:
                self._end_cycle(span)
        if swept or (pages and self.slow):
            # Lanes that are new to us are worth the time: they may be all the work that there is.
            in_vain = 1 - max(len(self._lanes) - known, 0) / (swept or 1)
            pause = (monotonic() - started) * max(in_vain, 0) / SWEEP_SHARE
            self._sweep_at = monotonic() + min(pause, _LONGEST_PAUSE)
        return prospect

    def _refresh(self, keys: set[LaneKey]) -> None:
        for head in ready.heads(self._db, {key: self._where_to_look(key) for key in keys}) if keys else ():
            keys.remove(head.key)
            self._note_first(head)
        for key in keys & self._lanes.keys():
            self._forget(self._lanes[key])

    def _where_to_look(self, key: LaneKey) -> Position:
        lane = self._lanes.get(key)
        return min(lane.start, (self._now - _LATE, 0)) if lane and self.slow else ready.START

    def _note_first(self, head: Head, span: _Span | None = None) -> None:
        self._note(head, span)
        if lane := self._lanes.get(head.key):
            lane.start = min((head.run_at, head.id), (self._now, 0))  # new events may come before a head in the future

    def _note(self, head: Head, span: _Span | None = None) -> None:
        if (lane := self._lanes.get(head.key)) is None:
            room = MOST_LANES * (2 if head.run_at <= self._now else 1)
            if len(self._lanes) >= room or (span := span or self._span_of(head.key)) is None:
                return
            lane = self._lanes[head.key] = span.lanes[head.key] = Lane(head, self._serves(head.key))
        elif (lane.run_at, lane.first_id) == (head.run_at, head.id) and lane.state is not State.IDLE:
            lane.cycle = span.cycle if span else lane.cycle
            return
        lane.run_at, lane.first_id, lane.cycle = head.run_at, head.id, span.cycle if span else lane.cycle
        self.changed.add(lane)

    def _end_cycle(self, span: _Span) -> None:
        for lane in [lane for lane in span.lanes.values() if lane.cycle < span.cycle]:
            # Events may have come since the sweep passed its place.
            if span.many and lane.state is not State.IDLE:
                self.doubt(lane)
            else:
                self._forget(lane)
        span.after, span.cycle, span.many = None, span.cycle + 1, len(span.lanes) >= FEW or self.slow

    def _forget(self, lane: Lane) -> None:
        if self.slow and lane.state is State.IDLE and lane not in self.changed and len(self._lanes) < MOST_LANES:
            return  # where it left off is worth keeping
        lane.enter(State.IDLE)
        self.changed.add(lane)
        lane.handler = None
        del self._lanes[lane.key]
        if span := self._span_of(lane.key):
            del span.lanes[lane.key]

    def _span_of(self, key: LaneKey) -> _Span | None:
        return next((span for span in self._spans if span.low <= key.topic <= span.high), None)
