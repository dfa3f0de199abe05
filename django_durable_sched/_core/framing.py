"""The prefix that tells a recipient that a message came while they were busy."""

from . import conf


def frame(text: str) -> str:
    """The text with `BUSY_PREFIX` before it exactly once, however many it had."""
    return conf.get().busy_prefix + unframe(str(text))


def unframe(text: str) -> str:
    prefix, start = conf.get().busy_prefix, 0
    while prefix and text.startswith(prefix, start):
        start += len(prefix)
    return text[start:]
