"""The signals that workers send, and the two that a site sends to keep a durable copy of a message."""

from django.dispatch import Signal

__all__ = [
    "event_dead",
    "event_done",
    "event_failed",
    "event_started",
    "notification_delivered",
    "notification_parked",
]

# Each carries the keyword `event`, an `outbox.Event`.
event_started = Signal()
event_done = Signal()
event_failed = Signal()
event_dead = Signal()

#: Send it with `recipient` and `text`, and optionally `display_text`, `origin`, `meta` and `key`.
notification_parked = Signal()
#: Send it with `recipient`, and the `key`, or the `text` and `display_text`, with which the message was parked.
notification_delivered = Signal()
