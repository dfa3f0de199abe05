"""A backend for `django.tasks`, whose worker is `runscheduler`."""

from typing import TYPE_CHECKING

from .. import _lazy

if TYPE_CHECKING:
    from ._backend import DurableBackend
else:
    __getattr__ = _lazy.exports(__name__, "._backend")

__all__ = ["DurableBackend"]
