"""Release 0.2.0, and a site that was written for it. Its data names these modules, so they must not move."""

from datetime import datetime, timezone

COMMIT = "447ad454ba39131cbb02f3a58982342c71c13c13"
#: The site shares its database with another application, the warehouse.
DURABLE_SCHED = {"APP_NAME": "shop"}


def april(day, hour=0, minute=0):
    """The site's last days before the upgrade were in April 2025. The 17th was the Thursday before Easter."""
    return datetime(2025, 4, day, hour, minute, tzinfo=timezone.utc)


STOPPED_AT = april(17, 12)
#: The payloads of the events that ran in a batch behind the first of their ordering key. The release left them pending.
BATCH_MEMBERS = ("entry a2", "entry a3", "entry b2")
#: Past the 8 KiB of steps that the release copied into their event's row, and the 4 KiB that it read with a claim.
LARGE = "large ✓ " * 1030
