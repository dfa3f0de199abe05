"""Finding the placeholders of a crontab that was copied from a deployment's templates, and not from a machine."""

import re
from typing import NamedTuple

# Jinja, Django and Go; ERB; Template Toolkit; Python's %; Ruby.
_CERTAIN = r"\{\{[^{}]*\}\}|\{[%#][^{}]*[%#]\}|<%[^<]*?%>|\[%[^%]*%\]|%\(\w+\)s|#\{[^{}]*\}"
# Python's format, Puppet, autoconf and sed. In quotes these are more often awk's or curl's own.
_LIKELY = r"(?<!\$)%?\{[A-Za-z_][\w.]*\}|(?<![\w@])@@?[A-Za-z_]+@@?|\b__[A-Z][A-Z_]*__\b|<[A-Za-z_-]+>"
_QUOTED = r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"(?P<bare>{_CERTAIN}|{_LIKELY})|(?P<quoted>{_QUOTED})|(?<=\s)#.*")


class Placeholder(NamedTuple):
    text: str
    #: In quotes, it may be meant for the command.
    is_quoted: bool


def placeholder_in(text: str) -> Placeholder | None:
    found = None
    for token in _TOKEN.finditer(text):
        if token["bare"]:
            return Placeholder(token["bare"], is_quoted=False)
        if not found and (inner := re.search(_CERTAIN, token["quoted"] or "")):
            found = Placeholder(inner[0], is_quoted=True)
    return found
