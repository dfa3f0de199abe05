"""Finding events by a piece of their payload, as someone would copy it from an event's page."""

import re

from django.db.models import Q, TextField
from django.db.models.functions import Substr
from django.db.models.lookups import Contains, Regex

SEARCHED_CHARACTERS = 1000
_KEY_AND_VALUE = re.compile(r'"\s*:')
# Neither a digit nor a decimal point. Lookarounds would be plainer, but PostgreSQL is several times slower with them.
_BEFORE_A_NUMBER = r"(?:^|[^0-9.]|(?:^|[^0-9])\.)"
_AFTER_A_NUMBER = r"(?:$|[^0-9.]|\.(?:$|[^0-9]))"
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|[{}\[\]:,]|[^\s"{}\[\]:,]+')


def is_json(text: str) -> bool:
    """Whether it holds a key, such as `"order": 7`."""
    return bool(_KEY_AND_VALUE.search(text))


def in_payload(text: str) -> Q:
    """The page indents what is stored with no spaces, so those do not count. A number is matched whole."""
    text = text[:SEARCHED_CHARACTERS]
    pieces = _TOKEN.findall(text.rstrip(",")) if is_json(text) else [text]
    pattern = r"\s*".join(map(re.escape, pieces))
    if pieces[0][0].isdecimal():
        pattern = _BEFORE_A_NUMBER + pattern
    if pieces[-1][-1].isdecimal():
        pattern += _AFTER_A_NUMBER
    opening = Substr("payload", 1, SEARCHED_CHARACTERS, output_field=TextField())
    # The plain test goes first, as it is much the cheaper.
    plain = Q(Contains(opening, max(pieces, key=len)))
    return plain if pattern == re.escape(text) else plain & Q(Regex(opening, pattern))
