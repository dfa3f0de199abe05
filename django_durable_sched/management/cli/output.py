"""Everything that `sched` prints. Whatever passes through here cannot steer the terminal."""

import json
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from time import monotonic
from typing import TypeVar

from django.core.management.base import OutputWrapper
from django.utils import timezone

from ..._present.human_time import jsonable, roughly
from ...schedules import read_zone

_Item = TypeVar("_Item")

#: Work that ends sooner shows no progress.
PROGRESS_AFTER = 1.0
# Invisible, but Persian, the Indic scripts and emoji are spelt with them.
_JOINERS = "\u200c\u200d"


class Output:
    """Results go to stdout, as text or as JSON: call both kinds of method, and only the kind asked for prints."""

    def __init__(self, stdout: OutputWrapper, stderr: OutputWrapper, *, as_json: bool, quiet: bool = False) -> None:
        self._stdout, self._stderr, self._quiet = stdout, stderr, quiet
        self.as_json = as_json

    def json(self, data: object) -> None:
        """Print the result if `--json` was given. It is pure ASCII, so no terminal or code page can change it."""
        if self.as_json:
            self._stdout.write(json.dumps(data, indent=2, default=jsonable))

    def json_list(self, items: Iterable[object], *, always: bool = False) -> None:
        """Print a list as JSON an item at a time, to spare memory. With `always`, even without `--json`."""
        if self.as_json or always:
            before = "["
            for item in items:
                text = json.dumps(item, indent=2, default=jsonable)
                self._stdout.write(before + f"\n{text}".replace("\n", "\n  "), ending="")
                before = ","
            self._stdout.write("[]" if before == "[" else "\n]")

    def line(self, text: str = "") -> None:
        if not self.as_json:
            _write(self._stdout, escape(text))

    def quote(self, heading: str, text: str) -> None:
        """Someone else's lines, indented so that none can pass for one of ours."""
        self.line()
        self.line(f"{heading}:")
        for line in text.replace("\r\n", "\n").rstrip("\n").split("\n"):
            self.line(f"  {line.expandtabs()}")

    def table(
        self,
        headers: Sequence[str],
        rows: Iterable[Sequence[object]],
        *,
        empty: str = "",
        optional: Collection[str] = (),
    ) -> None:
        """Aligned columns, or the sentence `empty`. A column named in `optional` is left out if all of it is blank."""
        if self.as_json:
            return
        cells = [[_cell(value) for value in row] for row in rows]
        if not cells:
            if empty:
                self.line(empty)
            return
        kept = [n for n, header in enumerate(headers) if header not in optional or any(row[n] for row in cells)]
        self._align([[headers[n].upper() for n in kept], *([row[n] or "-" for n in kept] for row in cells)])

    def fields(self, values: Mapping[str, object]) -> None:
        """Labelled values, one a line. Blank ones are left out."""
        if not self.as_json:
            self._align([[f"{label}:", cell] for label, value in values.items() if (cell := _cell(value))])

    def warn(self, text: str) -> None:
        """Tell the person, on stderr, under `--json` too."""
        _write(self._stderr, escape(text))

    def note(self, text: str) -> None:
        """Tell the person, on stderr, unless `--verbosity 0` was given."""
        if not self._quiet:
            self.warn(text)

    def caution(self, text: str) -> None:
        """A warning that belongs with the result: below it as text, or on stderr under `--json`."""
        (self.note if self.as_json else self.line)(f"Warning: {text}")

    def progress(self, items: Collection[_Item], label: str) -> Iterator[_Item]:
        """Yield the items, and show on stderr what share of them is done."""
        with self.meter() as show:
            for done, item in enumerate(items, start=1):
                yield item
                show(f"{label}: {done / len(items):.0%}", done == len(items))

    @contextmanager
    def meter(self) -> Iterator[Callable[[str, bool], None]]:
        """Gives `show(text, is_last)`. If work takes long, that prints on stderr: in place on a terminal."""
        in_place, shown = self._stderr.isatty(), False
        next_at = monotonic() + PROGRESS_AFTER

        def show(text: str, is_last: bool) -> None:
            nonlocal shown, next_at
            if not self._quiet and (monotonic() >= next_at or (shown and is_last)):
                _write(self._stderr, *((f"\r{escape(text)}", "") if in_place else (escape(text), "\n")))
                self._stderr.flush()
                shown, next_at = True, monotonic() + (0.2 if in_place else 5)

        try:
            yield show
        finally:
            if shown and in_place:
                _write(self._stderr, "")

    def _align(self, rows: Sequence[Sequence[str]]) -> None:
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            padded = (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
            _write(self._stdout, "  ".join(padded).rstrip(" "))


def escape(value: object) -> str:
    """Text on one line, with its control, bidirectional and other invisible characters spelt out."""
    text = str(value)
    return text if text.isprintable() else "".join(c if _harmless(c) else ascii(c)[1:-1] for c in text)


def when(moment: datetime | None, zone: str = "") -> str:
    """A time with its zone, which is the site's unless one is named."""
    if moment is None:
        return ""
    local = moment.astimezone(read_zone(zone) if zone else timezone.get_default_timezone())
    return f"{local:%Y-%m-%d %H:%M:%S %Z}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, length: int = 80) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def _harmless(character: str) -> bool:
    return character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs"


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return when(value)
    if isinstance(value, timedelta):
        return roughly(value)
    return "" if value is None else escape(value)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _write(stream: OutputWrapper, text: str, ending: str = "\n") -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    # `str` as the style, or Django would paint all of stderr as an error.
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + ending, style_func=str, ending="")
