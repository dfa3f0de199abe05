"""Fire N jobs that are due at once, with 500 different recurrence rules among them, up to ten years old."""

from datetime import datetime, timedelta, timezone

from benchmarks import burst
from django_durable_sched.schedules import RRule


def rules():
    zones, today = burst.zones(), datetime.now(timezone.utc).replace(hour=0, minute=0, second=0)
    for n in range(500):
        day, start = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"][n % 7], today - timedelta(weeks=n, minutes=n)
        skipped = ",".join(f"{today + timedelta(days=days):%Y%m%d}" for days in range(1, 11))
        kinds = [
            f"FREQ=DAILY;INTERVAL={n % 9 + 1}",
            f"FREQ=DAILY;COUNT=5000\nEXDATE;VALUE=DATE:{skipped}",
            f"FREQ=WEEKLY;INTERVAL=2;BYDAY={day}",
            f"FREQ=WEEKLY;BYDAY=MO,WE,{day};UNTIL={today.year + 2}0101T000000Z",
            f"FREQ=MONTHLY;BYDAY={n % 4 + 1}{day}",
            f"FREQ=MONTHLY;BYMONTHDAY={n % 28 + 1},-1;COUNT=500",
            "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1",
            f"FREQ=YEARLY;BYMONTH={n % 12 + 1};BYDAY=-1{day}",
            f"FREQ=HOURLY;INTERVAL={n % 11 + 1};BYDAY=MO,TU,WE,TH,FR",
            "FREQ=MINUTELY;INTERVAL=15;BYHOUR=9,10,11,12,13,14,15,16",
        ]
        # Each rule's own second makes its text, too, differ from every other's.
        rule, *exdates = kinds[n % 10].split("\n")
        yield RRule("\n".join([f"{rule};BYSECOND={n // 10}", *exdates]), start, zones[n % len(zones)])


if __name__ == "__main__":
    burst.main("fire recurrence rules", rules)
