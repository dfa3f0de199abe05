"""What the app sets up at start: the two signal hooks, and the handler of `sched.notify`."""

from .. import outbox, signals
from .._core import registry, validate
from ..exceptions import InvalidInput
from . import _hooks
from ._send import checked, park

TOPIC = "sched.notify"
_ARGUMENTS = ("recipient", "text", "display_text", "origin", "meta", "key")


def install() -> None:
    """Call it after the site's own handlers are registered: one for this very topic takes the place of ours."""
    signals.notification_parked.connect(_hooks.on_parked)
    signals.notification_delivered.connect(_hooks.on_delivered)
    if TOPIC not in registry.handlers:
        outbox.handler(TOPIC, atomic=True)(notify)


def notify(event: outbox.Event) -> None:
    """Send the notification whose arguments are the payload."""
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
