"""Random recurrence rules, and a walk over every day that gives their fires. It shares no code with `RRule`."""

from calendar import isleap, monthrange
from datetime import datetime, time, timedelta, timezone
from itertools import count, product

CODES = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
DAY = timedelta(days=1)
CLOCK_UNITS = {"HOURLY": timedelta(hours=1), "MINUTELY": timedelta(minutes=1)}


def random_parts(rng, freq):
    def some(values, most=3):
        return rng.sample(list(values), rng.randint(1, most))

    nths = [0, 0, 0, 1, 2, 5, -1, -2] if freq in ("MONTHLY", "YEARLY") else [0]
    intervals = {"MINUTELY": [7, 20, 45, 90, 1441], "HOURLY": [2, 5, 24, 36]}.get(freq, [2, 3, 7])
    chances = {
        "INTERVAL": (0.9 if freq == "MINUTELY" else 0.5, rng.choice(intervals)),
        "BYMONTH": (0.25, some(range(1, 13), 9)),
        "BYYEARDAY": (0.2 * (freq == "YEARLY"), some([1, 59, 60, 200, 365, 366, -1, -306, -366], 5)),
        "BYMONTHDAY": (0.25 * (freq != "WEEKLY"), some([*range(1, 32), -1, -2, -29, -31], 15)),
        "BYDAY": (0.4, [(rng.choice(nths), day) for day in some(CODES, 6)]),
        "BYHOUR": (0.4, some([0, 1, 2, 3, 9, 23])),
        "BYMINUTE": (0.3, some([0, 15, 30, 45, 59])),
        "BYSECOND": (0.1, some([0, 1, 59])),
        "BYSETPOS": (0.25, some([1, 2, 3, 7, -1, -2])),
        "WKST": (0.3, rng.choice(CODES)),
        "COUNT": (0.3, rng.randint(1, 60)),
    }
    parts = {name: value for name, (chance, value) in chances.items() if rng.random() < chance}
    if freq == "YEARLY" and "BYMONTHDAY" in parts:
        parts.setdefault("BYMONTH", some(range(1, 13)))
    return {"FREQ": freq, **parts}


def as_text(parts):
    def item(value):
        return f"{value[0] or ''}{value[1]}" if isinstance(value, tuple) else str(value)

    return ";".join(
        f"{name}={','.join(map(item, value)) if isinstance(value, list) else value}" for name, value in parts.items()
    )


def wall_times(parts, start, end):
    """Every naive time that the rule names from `start` to `end`, in order."""
    found = []
    for first, days in _periods(parts, start):
        if first > end or len(found) >= parts.get("COUNT", 10**9):
            break
        times = [
            datetime.combine(day, time(*clock))
            for day in days
            if _is_named(parts, day, start)
            for clock in _clocks(parts, first, start)
        ]
        if positions := parts.get("BYSETPOS"):
            times = [at for i, at in enumerate(times) if i + 1 in positions or i - len(times) in positions]
        found += [at for at in times if start <= at <= end]
    return found[: parts.get("COUNT")]


def instant(wall, zone):
    return wall.replace(tzinfo=zone, fold=0).astimezone(timezone.utc)


def _periods(parts, start):
    freq, midnight = parts["FREQ"], datetime.combine(start, time())
    for n in count(0, parts.get("INTERVAL", 1)):
        if freq == "YEARLY":
            first, length = midnight.replace(start.year + n, 1, 1), 365 + isleap(start.year + n)
        elif freq == "MONTHLY":
            year, month = divmod(start.year * 12 + start.month - 1 + n, 12)
            first, length = midnight.replace(year, month + 1, 1), monthrange(year, month + 1)[1]
        elif freq == "WEEKLY":
            first, length = midnight + (7 * n - (start.weekday() - CODES.index(parts.get("WKST", "MO"))) % 7) * DAY, 7
        else:
            first, length = start + n * CLOCK_UNITS[freq] if freq in CLOCK_UNITS else midnight + n * DAY, 1
        yield first, [(first + i * DAY).date() for i in range(length)]


def _is_named(parts, day, start):
    freq = parts["FREQ"]
    if day.month not in parts.get("BYMONTH", [day.month]):
        return False
    if not parts.keys() & {"BYYEARDAY", "BYMONTHDAY", "BYDAY"}:
        return {
            "YEARLY": day.day == start.day and ("BYMONTH" in parts or day.month == start.month),
            "MONTHLY": day.day == start.day,
            "WEEKLY": day.weekday() == start.weekday(),
        }.get(freq, True)
    of_month = [day.day, day.day - monthrange(day.year, day.month)[1] - 1]
    of_year = [number := day.timetuple().tm_yday, number - 366 - isleap(day.year)]
    ahead, back = of_month if freq == "MONTHLY" or "BYMONTH" in parts else of_year
    weekdays = [(nth, CODES[day.weekday()]) for nth in (0, (ahead + 6) // 7, back // 7)]
    names = {"BYMONTHDAY": of_month, "BYYEARDAY": of_year, "BYDAY": weekdays}
    return all(set(parts[part]) & set(values) for part, values in names.items() if part in parts)


def _clocks(parts, period, start):
    def values(part, unit, is_fixed):
        if is_fixed:
            return [value for value in [getattr(period, unit)] if value in parts.get(part, [value])]
        return sorted(parts.get(part, [getattr(start, unit)]))

    return product(
        values("BYHOUR", "hour", parts["FREQ"] in CLOCK_UNITS),
        values("BYMINUTE", "minute", parts["FREQ"] == "MINUTELY"),
        values("BYSECOND", "second", False),
    )
