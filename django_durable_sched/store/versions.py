"""Which of the live nodes run the newest code."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from ..models import Node

_COMMIT_HASH = re.compile(r"(?=.*[a-f])[0-9a-f]{7,}", re.IGNORECASE)


def newness(nodes: Sequence[Node]) -> Callable[[Node], Any]:
    """A sort key. Numbered versions compare by number; equal ones, and hashes, by when their code first ran."""
    versions = {node.version for node in nodes} - {""}
    if all(re.search(r"\d", version) and not _COMMIT_HASH.fullmatch(version) for version in versions):
        return lambda node: (_numbers(node.version), node.released_at)
    return lambda node: node.released_at


def _numbers(version: str) -> list[tuple[int, Any]]:
    # A word sorts before the end, and the end before a number: 2.0rc1 < 2.0 < 2.0.1.
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"^\D+", "", version.lower()))
    return [*((2, int(part)) if part.isdecimal() else (0, part) for part in parts), (1, "")]
