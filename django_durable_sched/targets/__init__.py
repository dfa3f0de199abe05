"""Ready handlers. Register one for a topic: `outbox.handler("sessions.clear")(targets.command("clearsessions"))`."""

from typing import TYPE_CHECKING

from .._core import lazy

if TYPE_CHECKING:
    from ..task_backend.target import task
    from ._celery import celery
    from ._command import command
    from ._fanout import fanout
    from ._kafka import kafka
    from ._webhook import webhook
else:
    __getattr__ = lazy.exports(
        __name__, "._command", "._fanout", "._celery", "._kafka", "._webhook", "..task_backend.target"
    )

__all__ = ["celery", "command", "fanout", "kafka", "task", "webhook"]
