"""A handler's error, as it is kept."""

import re
import textwrap
import traceback

from . import registry, validate

MAX_BYTES = 16 * 1024
_SUMMARY_BYTES = 1000
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_CUT = "\n[…]\n"


class Explained(Exception):
    """Its message is the whole reason, so its class is left out of the summary."""


def describe(error: BaseException) -> dict[str, str]:
    """Its `type`, a one-line `error` and its `traceback`: storable whatever it holds, and 16 KiB at most in all."""
    kind = clean(registry.dotted_path(type(error)), 200)
    try:
        trace = "".join(traceback.format_exception(error))
    except Exception:
        trace = kind
    return {"type": kind, "error": summary(error), "traceback": clean(trace, MAX_BYTES - _SUMMARY_BYTES - 500)}


def summary(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = "(its message could not be read)"
    line = message if isinstance(error, Explained) else f"{type(error).__name__}: {message}"
    return " ".join(clean(line, _SUMMARY_BYTES).split())


def for_a_log(trace: str) -> str:
    """Indented, and with control characters escaped, so that no line of it can pass for a log line."""
    return textwrap.indent(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], trace.rstrip()), "  ")


def clean(text: str, limit: int) -> str:
    """Storable text of at most `limit` bytes. The middle goes: a traceback says most at its two ends."""
    if len(text) > 2 * limit:
        text = text[:limit] + text[-limit:]
    data = validate.UNSTORABLE.sub("\ufffd", text).encode()
    if len(data) <= limit:
        return data.decode()
    half = (limit - len(_CUT.encode())) // 2
    return data[:half].decode(errors="ignore") + _CUT + data[-half:].decode(errors="ignore")
