"""Erasing a tenant."""

from typing import TYPE_CHECKING

from .._core import lazy

if TYPE_CHECKING:
    from ._purge import purge
    from ._purge import purging as purging
else:
    __getattr__ = lazy.exports(__name__, "._purge", shared=("purging",))

__all__ = ["purge"]
