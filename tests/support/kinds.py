"""Schedules of the kinds that have no fields of their own in a form, and a site's kind that can be made to fail."""

from dataclasses import dataclass
from datetime import timedelta

from django_durable_sched import schedules

RRULE = {
    "kind": "rrule",
    "rule": "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU\nEXDATE:20261020T073000",
    "start": "2026-10-06T07:30:00+02:00",
    "timezone": "Europe/Berlin",
}
WORKDAYS = {
    "kind": "workdays",
    "schedule": {"kind": "monthly", "day": 31, "at": "17:00", "timezone": "America/New_York"},
    "holidays": "US",
    "closed": ["2026-12-31"],
    "shift": "before",
}
# Its zone is in lower case and a key is not, as a site's may well be.
TIDE = {"kind": "tide", "everyHours": 13, "timezone": "europe/lisbon"}
UNUSUAL = {"rrule": RRULE, "workdays": WORKDAYS, "site's": TIDE, "both": {"kind": "workdays", "schedule": TIDE}}
FAULTS = ("describe", "next_after", "period", "constructor", "unregistered")


def register_tide():
    """Register the kind "tide". The function that is returned gives it one of the `FAULTS`."""
    faults = set()

    def check(name):
        if name in faults:
            raise RuntimeError(f"no tide table in {name}")

    @schedules.register("tide")
    @dataclass
    class Tide(schedules.Schedule):
        everyHours: int
        timezone: str = "UTC"

        def __post_init__(self):
            check("constructor")

        def next_after(self, moment):
            check("next_after")
            while "endless" in faults:
                moment += timedelta(0)
            return schedules.Every(hours=self.everyHours).next_after(moment)

        def period(self, fire_time):
            check("period")
            return f"{fire_time:%Y-%m-%d.%H}"

        def describe(self):
            check("describe")
            return f"At each tide, {self.everyHours} hours apart"

        def to_dict(self):
            return {"everyHours": self.everyHours, "timezone": self.timezone}

    return lambda fault: schedules.kinds.KINDS.pop("tide") if fault == "unregistered" else faults.add(fault)


def complaint(fault):
    return "'tide' is unknown" if fault == "unregistered" else f"no tide table in {fault}"
