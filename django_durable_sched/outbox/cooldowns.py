"""A wait that every worker keeps to, such as the one that an endpoint asks for with a 429."""

from datetime import timedelta
from hashlib import sha256

from ..store import database, rates


def start(name: str, duration: timedelta) -> None:
    """A longer one that is under way stands."""
    db = database()
    with db.transaction():
        db.lock(f"cooldown:{name}")
        if remaining(name) < duration:
            window = rates.Window()
            window.add(1, db.now() + duration)
            rates.write(db, {_allowance(name): window})


def remaining(name: str) -> timedelta:
    db = database()
    now = db.now()
    [window] = rates.read(db, [_allowance(name)], now).values()
    return (window.free_at(1) or now) - now


def _allowance(name: str) -> rates.Allowance:
    return sha256(f"cooldown\0{name}".encode()).hexdigest(), ""
