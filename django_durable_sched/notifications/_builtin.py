"""What the app sets up at start: the two signal hooks, and the handler of `sched.notify`.

Most processes call none of them, so each imports the code that does its work when it is first called.
"""

from typing import Any

from .. import outbox, signals
from .._core import registry, validate
from ..exceptions import InvalidInput

TOPIC = "sched.notify"
_ARGUMENTS = ("recipient", "text", "display_text", "origin", "meta", "key")


def install() -> None:
    """Call it after the site's own handlers are registered: one for this very topic takes the place of ours."""
    signals.notification_parked.connect(_on_parked)
    signals.notification_delivered.connect(_on_delivered)
    if TOPIC not in registry.handlers:
        outbox.handler(TOPIC, atomic=True)(notify)


def _on_parked(**given: Any) -> None:
    from ._hooks import on_parked

    on_parked(**given)


def _on_delivered(**given: Any) -> None:
    from ._hooks import on_delivered

    on_delivered(**given)


def notify(event: "outbox.Event") -> None:
    """Send the notification whose arguments are the payload."""
    from ._send import checked, park

    try:
        message = checked(**_arguments(event.payload), tenant=event.tenant)
    except InvalidInput as error:
        raise outbox.Abort(f"its payload is no notification: {error}") from error
    park(message)


def _arguments(payload: object) -> dict[str, object]:
    if not isinstance(payload, dict):
        raise InvalidInput(f"it must be an object with 'recipient' and 'text', not {validate.show(payload)}.")
    for name in payload:
        validate.choice(name, "the key", _ARGUMENTS)
    for name in ("recipient", "text"):
        if name not in payload:
            raise InvalidInput(f"{name!r} is missing.")
    return payload
