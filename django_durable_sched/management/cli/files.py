"""Reading a file as people save it."""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from ..._core import validate
from ...exceptions import InvalidInput

_JSON_SLIPS = (
    (re.compile(r",\s*[\]}]"), "Remove the comma before the closing bracket."),
    (re.compile(r"//|/\*|#"), "JSON has no comments: remove it."),
    (re.compile("['\u2018\u2019\u201c\u201d\u201e]"), 'Use straight double quotes (").'),
    (re.compile("[\u00a0\u202f\u200b\ufeff]"), "Replace the invisible character there with a plain space."),
    (re.compile("```"), "Remove the Markdown fence around it."),
    (re.compile(r"True|False|None"), "Write true, false and null in lower case."),
)


def source(path: str) -> str:
    """How a message names the file."""
    return "standard input" if path == "-" else path


def read_text(path: str) -> str:
    """The text of a file, or of stdin for `-`: from UTF-8, UTF-16 or UTF-32, with no BOM and with `\\n` line ends."""
    try:
        data = getattr(sys.stdin, "buffer", sys.stdin).read() if path == "-" else Path(path).expanduser().read_bytes()
        # Not a statistical detector: those misread short files, such as UTF-8 with one euro sign.
        text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise InvalidInput(
            f"{source(path)} is not {error.encoding.upper()} text: line {line} has the byte "
            f"0x{error.object[error.start]:02x}. Save it as UTF-8."
        ) from None
    except (OSError, RuntimeError, ValueError) as error:
        raise InvalidInput(f"{source(path)} cannot be read: {getattr(error, 'strerror', None) or error}.") from error
    # Old Windows tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: str) -> Any:
    return parse_json(read_text(path), source(path))


def parse_json(text: str, name: str) -> Any:
    """The value, or an error that says where `name` stops being JSON."""
    if not text.strip():
        raise InvalidInput(f"{name} is empty. It must hold JSON.")
    try:
        return json.loads(text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InvalidInput(f"{name} is not JSON at {place}: {error.msg.removesuffix(' at')}.{_advice(error)}") from None
    except RecursionError:
        raise InvalidInput(f"{name} is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise InvalidInput(f"{name}: {error}") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {validate.show(key)} is given twice in one object. Keep one of the two.")
    return found


def _advice(error: json.JSONDecodeError) -> str:
    before = error.doc[: error.pos].rstrip()
    if error.msg == "Extra data" and error.doc[error.pos] in "{[":
        return " Put the values in one list, with commas between them."
    # Pythons differ on whether a trailing comma is reported at the comma or at the bracket.
    places = [error.pos, len(before) - 1] if before.endswith(",") else [error.pos]
    return next((f" {advice}" for slip, advice in _JSON_SLIPS for at in places if slip.match(error.doc, at)), "")


def json_option(text: str, flag: str) -> object:
    """The value of an option that takes JSON, or @FILE."""
    return read_json(text[1:]) if text.startswith("@") else parse_json(text, flag)
