"""Release 0.1.0, and a site that was written for it. Its data names these modules, so they must not move."""

from datetime import datetime, timezone

COMMIT = "e9e27326f6872d50d69571c8060d0f39f00ac90f"


def march(day, hour=0, minute=0):
    """The site's last days before the upgrade were in March 2025. The 3rd was a Monday."""
    return datetime(2025, 3, day, hour, minute, tzinfo=timezone.utc)


STOPPED_AT = march(3, 20)
