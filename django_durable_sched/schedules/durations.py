"""A duration, written exactly. It is here because schedules describe themselves with it, and may not import Django."""

from datetime import timedelta

from ._english import listed


def spelt(duration: timedelta, *, in_words: bool = False) -> str:
    """As people type it, "1h 30m", or in words, "1 hour and 30 minutes"."""
    hours, rest = divmod(duration.seconds, 3600)
    seconds = f"{rest % 60}.{duration.microseconds:06}".rstrip("0").rstrip(".")
    amounts = {"day": str(duration.days), "hour": str(hours), "minute": str(rest // 60), "second": seconds}
    parts = [(amount, unit) for unit, amount in amounts.items() if amount != "0"] or [("0", "second")]
    if in_words:
        return listed(f"{amount} {unit}{'' if amount == '1' else 's'}" for amount, unit in parts)
    return " ".join(amount + unit[0] for amount, unit in parts)
